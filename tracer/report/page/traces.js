// The sections about routing traces. Dashed lines are what a uniform router would give.

const LAYER_AXIS = { label: "layer", whole: true };
const JACCARD_AXIS = { label: "Jaccard index", zero: true };

const pointsOf = (rows = [], x, y) => rows.map((row) => [row[x], typeof y === "function" ? y(row) : row[y]]);
const measured = (name, colour, rows, x, y) => ({ name, colour, points: pointsOf(rows, x, y) });
const uniform = (rows, x, y, name = "uniform", colour = null) => ({ ...measured(name, colour, rows, x, y), dashed: true });

function studyTable(section, tables, name, open = false) {
  const [table, whole] = [tables[name], section.whole_sizes?.[name]];
  const title = whole ? `${table.title}: the first ${section[name].length} of ${formatNumber(whole)}` : table.title;
  return dataTable({ ...table, title }, section[name], open);
}

function usageMap({ load, experts }) {
  if (!load[0].counts) return null;
  return heatMap({ label: "expert", names: [...Array(experts).keys()] }, { label: "layer", names: load.map(({ layer }) => layer) },
    load.map(({ counts }) => counts), "tokens", Math.sqrt);
}

// Columns of the table of layers, as {key: name}, beside the uniform value of the first.
function layerChart({ layers, summary }, yAxis, names) {
  const keys = Object.keys(names);
  const expected = summary.find((row) => row.figure === keys[0]).uniform;
  return lineChart(LAYER_AXIS, yAxis, [
    ...keys.map((key, colour) => measured(names[key], colour, layers, "layer", key)),
    uniform(layers, "layer", () => expected),
  ]);
}

function layerFigures(trace) {
  const { load } = trace;
  return [
    figure("Experts used", `Of ${trace.experts} in each layer.`, layerChart(trace, { label: "experts", zero: true }, { unique: "measured" })),
    figure("Entropy of use", "Lower means that a few experts do more of the work.", layerChart(trace, { label: "bits" }, { H_use_bits: "measured" })),
    figure("Overlap with neighbours", "With the next token's experts, and with the next layer's.",
      layerChart(trace, JACCARD_AXIS, { jac_t: "next token", jac_L: "next layer" })),
    figure("Dead and overloaded experts", "Never chosen; chosen far more than an even share.",
      lineChart(LAYER_AXIS, { label: "experts", zero: true, whole: true }, ["dead", "overloaded"].flatMap((key, colour) => [
        measured(key, colour, load, "layer", key), uniform(load, "layer", `uniform_${key}`, "uniform", colour)]))),
  ];
}

function curveFigures({ prefix, locality, cache }) {
  return [
    figure("Experts in a prefix", "Distinct experts in the first tokens, as a mean over layers.",
      lineChart({ label: "tokens", log: true }, { label: "experts", zero: true },
        [measured("measured", 0, prefix, "n", "measured"), uniform(prefix, "n", "uniform")])),
    figure("Locality", "Overlap of two tokens' experts, as a mean over layers.",
      lineChart({ label: "distance in tokens", log: true }, JACCARD_AXIS,
        [measured("measured", 0, locality, "distance", "jaccard"), uniform(locality, "distance", "uniform")])),
    figure("Cache hit rate", "Token by token, with a cache for each layer that starts empty.",
      lineChart({ label: "experts cached in a layer", log: true }, { label: "hit rate", zero: true }, [
        measured("LRU", 0, cache, "experts", "lru"), uniform(cache, "experts", "uniform_lru", "uniform LRU", 0),
        measured("best possible", 1, cache, "experts", "optimal"), uniform(cache, "experts", "uniform_optimal", "uniform best", 1)])),
  ];
}

function traceDetails(trace, tables) {
  const effective = trace.layers.some((row) => row.eff_k != null) ? layerChart(trace, { label: "experts" }, { eff_k: "measured" }) : null;
  return [
    facts([
      ["tag", trace.tag ? String(trace.tag) : null],
      ["tokens", formatNumber(trace.n_tokens)],
      ["MoE layers", trace.layers.length],
      ["experts a token", `${trace.top_k} of ${trace.experts}`],
      ["used / uniform", formatNumber(trace.mean_unique_ratio)],
      ["massive tokens", trace.whole_sizes?.massive ?? trace.massive?.length],
    ]),
    charts(
      figure("Tokens for each expert", "On a square-root scale.", usageMap(trace), true),
      ...layerFigures(trace), ...curveFigures(trace),
      figure("Effective experts", "How many of a token's experts carry its weight.", effective)),
    ...["summary", "layers", "token_alone", "together", "cache", "massive"].map((name) => studyTable(trace, tables, name)),
  ];
}

// One figure for each text that was traced twice.
function shiftFigures(shift = []) {
  const pairOf = ({ a, b }) => `${a} to ${b}`;
  const pairs = [...new Set(shift.map(pairOf))].slice(0, LINES_SHOWN).map((pair) => [pair, shift.filter((row) => pairOf(row) === pair)]);
  return pairs.map(([pair, rows]) =>
    figure(`How far routing moved from ${pair}`, "Two traces of the same tokens.", lineChart(LAYER_AXIS, { label: "share", zero: true }, [
      ...["tokens_changed", "experts_changed", "weight_moved"].map((key, colour) => measured(key.replace("_", " "), colour, rows, "layer", key)),
      uniform(rows, "layer", "uniform_changed", "experts changed, uniform"),
    ])));
}

function comparisonSections(study, tables) {
  const { overlap_layers: layers, hot_sets: hot } = study;
  const most = hot?.at(-1).gigabytes;
  const [unit, inGigabyte] = most == null ? ["experts"] : most < 1 ? ["MB", 1000] : ["GB", 1];
  const pinned = hot?.map((row) => ({ ...row, size: most == null ? row.experts : row.gigabytes * inGigabyte }));
  return [
    html("h2", {}, "Traces compared"),
    charts(
      figure("Experts in common", "Those that both used, over those that either did. It reaches 1 once texts use every expert.",
        study.overlap && pairMatrix(study.groups.map(({ group }) => group), study.overlap, "jaccard", "Jaccard", 1)),
      figure("Experts in common, by layer", "The halves of one text are the baseline.",
        lineChart(LAYER_AXIS, JACCARD_AXIS, [
          measured("between traces", 0, layers, "layer", "between"), uniform(layers, "layer", "uniform_between", "uniform", 0),
          measured("between halves", 1, layers, "layer", "halves"), uniform(layers, "layer", "uniform_halves", "uniform", 1)])),
      figure("Static hot sets", "Pinned experts, chosen by the other traces.",
        lineChart({ label: `${unit} pinned`, zero: true }, { label: "share saved", zero: true }, [
          measured("requests", 0, pinned, "size", "requests_saved"), measured("a sweep's reads", 1, pinned, "size", "sweep_saved"),
          uniform(pinned, "size", "uniform")])),
      ...shiftFigures(study.shift)),
    ...["hot_sets", "comparison", "shift"].map((name) => studyTable(study, tables, name)),
  ];
}

function traceSections(study, tables) {
  return [
    html("h2", {}, study.traces.length > 1 ? "One group in detail" : "In detail"),
    ...chooser("trace", study.traces, (trace) => traceDetails(trace, tables)),
    ...(study.traces.length > 1 ? comparisonSections(study, tables) : []),
  ];
}
