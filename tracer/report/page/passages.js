// The opening of each group's text, coloured by its experts at a chosen layer.

// Steps of the golden angle keep experts with close numbers apart.
const expertColour = (expert, strength) => `hsl(${(expert * 137.508) % 360} 75% 55% / ${strength})`;

// A token's [expert, weight] pairs, the heaviest first.
function routeOf({ top_k: topK, experts, weights }, token) {
  const first = token * topK;
  return experts.slice(first, first + topK).map((expert, k) => [expert, weights[first + k] / 1000]).sort(([, a], [, b]) => b - a);
}

// `chosen` is an expert's number, or null for each token's heaviest.
function colouredText({ tokens, ends }, routing, chosen, choose) {
  const text = html("div", { class: "passage", dir: "auto" });
  tokens.forEach((spelling, token) => {
    const route = routeOf(routing, token);
    const [expert, weight] = route.find(([own]) => chosen == null || own === chosen) ?? [];
    const span = html("span", { title: route.map(([own, share]) => `expert ${own}: ${formatNumber(100 * share, 3)}%`).join("\n") }, spelling);
    if (expert != null) {
      span.dataset.expert = expert;
      span.style.background = expertColour(expert, chosen == null ? 0.45 : 0.15 + (0.65 * weight) / (route[0][1] || 1));
    }
    span.addEventListener("click", () => choose(expert === chosen ? null : route[0]?.[0]));
    text.append(...(ends.includes(token) ? [html("hr", {})] : []), span);
  });
  return text;
}

function favouriteTable({ favourites }, expert) {
  if (!favourites) return html("p", {}, "The page has no room for this layer's lists of tokens; 'lazylora analyze --table expert_tokens' has them all.");
  const columns = ["token", "times", "of its uses", "context"].map((heading, key) => ({ key, heading }));
  const rows = favourites[expert].map(([text, count, occurrences, context]) =>
    [JSON.stringify(text), count, `${Math.round((100 * count) / occurrences)}%`, context.replaceAll("\n", "↵")]);
  return dataTable({ title: `What expert ${expert} takes most in the whole group`, columns }, rows, true)
    ?? html("p", {}, `No token of this group chose expert ${expert}.`);
}

function passageSections({ passages, traces }) {
  if (!passages.length) return [];
  const menu = (name, labels) => html("select", { "aria-label": name }, ...labels.map((text) => html("option", {}, text)));
  const layers = passages[0].layers.map(({ layer }) => layer);
  const layerMenu = menu("layer", layers.map((layer) => `layer ${layer}`));
  const expertMenu = menu("expert", ["each token's heaviest expert", ...Array.from({ length: traces[0].experts }, (_, expert) => `expert ${expert}`)]);
  const shown = html("div", { class: "charts narrow", id: "passages" });
  const choose = (expert) => {
    expertMenu.selectedIndex = (expert ?? -1) + 1;
    draw();
  };
  const draw = () => {
    const chosen = expertMenu.selectedIndex ? expertMenu.selectedIndex - 1 : null;
    shown.replaceChildren(...passages.flatMap((passage) =>
      passage.layers.filter(({ layer }) => layer === layers[layerMenu.selectedIndex]).map((routing) =>
        html("figure", {}, html("h3", {}, passage.name), colouredText(passage, routing, chosen, choose),
          chosen == null ? null : favouriteTable(routing, chosen)))));
  };
  for (const one of [layerMenu, expertMenu]) one.addEventListener("change", draw);
  draw();
  return [
    html("h2", {}, "Texts by their experts"),
    html("p", {}, layerMenu, " ", expertMenu, " Point at a token for its experts, and click it to follow the heaviest."),
    shown,
  ];
}
