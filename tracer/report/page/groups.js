// The groups of a routing study side by side: how far apart they lie, and what experts are worth.

const BITS_AXIS = { label: "divergence in bits", zero: true };
const LINES_SHOWN = 8;

// With the number in each cell, and a scale from 0, so that equal values still show.
function pairMatrix(names, rows, key, valueLabel, most = 0) {
  const cells = names.map(() => names.map(() => null));
  for (const row of rows ?? []) {
    const [a, b] = [row.a, row.b].map((name) => names.indexOf(name));
    if (a >= 0 && b >= 0) cells[a][b] = cells[b][a] = row[key];
  }
  const range = [0, Math.max(most, extent(cells.flat())[1])];
  return heatMap({ label: "", names }, { label: "", names }, cells, valueLabel, (value) => value, { range, numbered: true });
}

function divergenceChart({ curves, traces }, own) {
  const curve = (name, colour, values = []) => ({
    name, colour, dashed: colour == null,
    points: values.map(([layer, value]) => [layer, value]), band: values.map(([layer, , low, high]) => [layer, low, high]),
  });
  const others = traces.map(({ name }, colour) => curve(name, colour, name === own ? [] : curves[own][name] ?? curves[name][own]));
  return lineChart(LAYER_AXIS, BITS_AXIS, [...others.slice(0, LINES_SHOWN), curve("its own halves", null, curves[own][own])]);
}

function sideBySide({ traces }, yAxis, table, key) {
  return lineChart(LAYER_AXIS, yAxis, traces.slice(0, LINES_SHOWN).map((trace, colour) => measured(trace.name, colour, trace[table], "layer", key)));
}

function lossChart(losses = []) {
  return lineChart({ label: "% of the experts kept" }, { label: "loss" }, losses.map(({ name, loss, points }, colour) => {
    const all = [[1, loss, [0, 0]], ...points].sort(([a], [b]) => a - b);
    return {
      name, colour, points: all.map(([kept, value]) => [100 * kept, value]),
      band: all.map(([kept, , change]) => [100 * kept, loss + change?.[0], loss + change?.[1]]),
    };
  }));
}

function usageFigures({ traces }) {
  const shown = traces.slice(0, LINES_SHOWN).filter(({ load }) => load[0].counts);
  const shares = shown.map(({ load, n_tokens: tokens }) => load.map(({ counts }) => counts.map((count) => count / tokens)));
  const range = [0, extent(shares.flat(2))[1]];
  return shown.map(({ name, load, experts }, index) =>
    figure(`Experts of ${name}`, "The share of its tokens that choose each, on one square-root scale.",
      heatMap({ label: "expert", names: [...Array(experts).keys()] }, { label: "layer", names: load.map(({ layer }) => layer) },
        shares[index], "share", Math.sqrt, { range }), experts > 256));
}

function groupSections(study, tables) {
  const { traces, groups } = study;
  const names = groups.map(({ group }) => group);
  const hasPairs = study.divergence?.some(({ a, b }) => a !== b);
  const whole = study.whole_sizes?.traces ?? traces.length;
  return [
    html("h2", {}, "Routing"),
    whole > LINES_SHOWN ? html("p", {}, `Of ${whole} groups, the first ${LINES_SHOWN} are drawn side by side. Name fewer traces to see others.`) : null,
    studyTable(study, tables, "groups", groups.length <= 12),
    html("div", { id: "divergence" }, ...chooser("group to measure from", traces, ({ name }) => [charts(
      figure(`Divergence from ${name}`, "Bands are 95% intervals. The grey one is what halves of its own rows give.", divergenceChart(study, name)),
      figure("Divergence between groups", "A mean over layers. On the diagonal, a group's two halves.",
        hasPairs ? pairMatrix(names, study.divergence, "divergence", "bits") : null))])),
    charts(
      figure("What the token alone decides", "1 if a token's id decides its experts, 0 if it says nothing.",
        sideBySide(study, { label: "decided", zero: true }, "token_alone", "decided")),
      figure("Loss with fewer experts", "The others are taken out of routing. Bands are 95% intervals of the change.", lossChart(study.losses)),
      ...(traces.length < 2 ? [] : [
        figure("Entropy of use, by group", "Lower means that a few experts do more of the work.", sideBySide(study, { label: "bits" }, "layers", "H_use_bits")),
        figure("Overlap with the next token", "Experts that two neighbours share, over those that either has.", sideBySide(study, JACCARD_AXIS, "layers", "jac_t"))])),
    html("div", { class: "charts narrow" }, ...usageFigures(study)),
    studyTable(study, tables, "particular", groups.length <= 4),
    studyTable(study, tables, "divergence"),
  ];
}

function routingSections(study, tables) {
  if (!study) return [];
  return [...groupSections(study, tables), ...passageSections(study), ...traceSections(study, tables)];
}
