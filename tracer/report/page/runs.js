// The sections about training runs.

const STEP_AXIS = { label: "step", whole: true };
const PHASES = ["forward", "head", "backward"];

function formatSeconds(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([one]) => seconds >= 2 * one) ?? [1, "s"];
  return `${formatNumber(seconds / size, 3)} ${unit}`;
}

function formatBytes(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return `${formatNumber(bytes / 1000 ** power, 3)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

// Every adapter of every run, under a name that tells it from the others.
function variantsOf(runs) {
  const named = (run, variant) => {
    if (run.variants.length < 2) return run.name;
    return runs.length < 2 ? variant.name : `${run.name}: ${variant.name}`;
  };
  return runs.flatMap((run) => run.variants.map((variant) => ({ ...variant, run, name: named(run, variant) })));
}

const byStep = ({ metrics }, key) => metrics.step.map((step, index) => [step, metrics[key][index]]);

function compareVariants(variants, yAxis, pointsOf) {
  return lineChart(STEP_AXIS, yAxis, variants.map((one, colour) => ({ name: one.name, points: pointsOf(one), colour })));
}

function variantFacts({ run, metrics, steps, loss, held_out_before: before, held_out_after: after, held_out_best: best, best_step: bestStep, ended_early: isEarly }) {
  const heldOut = [before, after].filter(Number.isFinite).map((value) => formatNumber(value, 3));
  return facts([
    [`steps (${isEarly ? "ended by --patience" : run.state})`, `${steps} of ${run.steps}`],
    ["last loss", formatNumber(loss)],
    ["held-out loss", heldOut.length ? heldOut.join(" → ") : null],
    ["best step", bestStep == null ? null : `${bestStep}, at ${formatNumber(best)}`],
    ["tokens", formatNumber(sum(metrics.tokens))],
    ["time in steps", formatSeconds(sum(metrics.seconds))],
    ["peak memory", run.peak_memory_bytes ? formatBytes(run.peak_memory_bytes) : null],
  ]);
}

function gradientMap({ gradients }) {
  const layers = [...(gradients[0]?.layer_grad_norms ?? []).keys()];
  return heatMap({ label: "step", names: gradients.map(({ step }) => step) }, { label: "layer", names: layers },
    layers.map((layer) => gradients.map((line) => line.layer_grad_norms[layer])), "norm", Math.log);
}

// A layer that was done again after a crash counts once.
function layersOf(timeline) {
  let end = 0;
  return [...new Map(timeline.map((line) => [`${line.phase} ${line.layer}`, line])).values()].map((line) => {
    const share = (seconds) => Math.min(Math.max(seconds / line.seconds || 0, 0), 1);
    const busy = { compute: share(line.seconds - line.wait_seconds), disk: share(line.disk_seconds) };
    return { ...line, ...busy, start: end, end: (end += line.seconds) };
  });
}

function timelineChart(layers) {
  if (!layers.length) return null;
  const [laneHeight, laneGap] = [64, 14];
  return (width) => {
    const canvas = makeCanvas(width, 2 * laneHeight + laneGap, PHASES.map((name, colour) => ({ name, colour })), { ...MARGIN, left: 82 });
    const { root, left, right, top } = canvas;
    const xScale = makeScale({}, [0, layers.at(-1).end], [left, right], 70);
    const lanes = ["compute", "disk"].map((name, index) => ({ name, y: top + index * (laneHeight + laneGap) }));
    drawAxes(canvas, "seconds into the step", xScale.ticks, "share of time busy", []);
    for (const { name, y } of lanes) {
      root.append(svg("rect", { x: left, y, width: right - left, height: laneHeight, fill: theme("grid") }));
      root.append(label(name, left - 7, y + laneHeight / 2 + 4, "end"));
      for (const layer of layers) {
        const [x, span, height] = [xScale(layer.start), xScale(layer.end) - xScale(layer.start), layer[name] * laneHeight];
        root.append(svg("rect", {
          x, y: y + laneHeight - height, width: span > 4 ? span - 1 : span, height, fill: seriesColour(PHASES.indexOf(layer.phase)),
        }));
      }
    }
    showOnHover(root, (x) => {
      const layer = layers.find(({ start, end }) => x >= xScale(start) && x < xScale(end));
      return layer && [layer.phase === "head" ? "head" : `${layer.phase}, layer ${layer.layer}`,
        `${formatSeconds(layer.seconds)}, ${formatBytes(layer.bytes_read)} read`,
        `compute busy: ${Math.round(100 * layer.compute)}%`, `disk busy: ${Math.round(100 * layer.disk)}%`];
    });
    return root;
  };
}

function timelineFigure({ timeline }) {
  const layers = layersOf(timeline);
  const reading = sum(layers.map(({ seconds, disk }) => seconds * disk));
  const hidden = sum(layers.map(({ seconds, disk, compute }) => seconds * Math.max(disk + compute - 1, 0)));
  const overlap = reading > 0 ? ` At least ${Math.round((100 * hidden) / reading)}% of the reading overlapped with compute.` : " Nothing had to be read.";
  return figure(`Timeline of step ${timeline[0]?.step}`, `Each bar is a layer.${overlap}`, timelineChart(layers), true);
}

function variantDetails(variant) {
  const busy = ["compute", "disk"].map((name, colour) => ({ name, colour, points: byStep(variant, `${name}_busy`) }));
  const notices = { title: "Latest notices", columns: ["step", "kind", "text"].map((key) => ({ key, heading: key })) };
  return [
    charts(
      figure("Gradient norm by layer", "Before clipping, on a logarithmic scale.", gradientMap(variant)),
      figure("Disk and compute", "Where the two add up to more than 1, they overlap.",
        lineChart(STEP_AXIS, { label: "share of time busy", zero: true }, busy)),
      timelineFigure(variant.run)),
    dataTable(notices, variant.run.notices),
  ];
}

function variantsTable(variants) {
  const headings = { name: "adapter", steps: "steps", loss: "last loss", held_out_before: "held-out before", held_out_after: "held-out after",
    held_out_best: "held-out best", best_step: "best step" };
  const columns = Object.entries(headings).map(([key, heading]) => ({ key, heading }));
  return dataTable({ title: "Results", columns }, variants, true);
}

// With several files, each has a dashed curve of its own.
function heldOutChart(variants) {
  const series = variants.flatMap(({ name, evaluations, best_step: ringed }, index) => {
    const files = Object.keys(evaluations[0]?.files ?? {});
    const alone = variants.length === 1;
    return [
      { name: alone && files.length ? "all files" : name, colour: index, ringed, points: evaluations.map(({ step, loss }) => [step, loss]) },
      ...files.map((file, place) => ({
        name: alone ? file : `${name}: ${file}`, colour: variants.length + index * files.length + place, dashed: true,
        points: evaluations.map((line) => [line.step, line.files?.[file]?.loss]),
      })),
    ];
  });
  return lineChart(STEP_AXIS, { label: "loss" }, series);
}

const RULE_WORDS = { falls_by: "falls by at least", rises_by: "rises by at least", falls_at_most: "falls by at most", rises_at_most: "rises by at most" };

const outcomeMark = (passed) => html("strong", { class: passed ? "pass" : "miss" }, passed ? "PASS" : "MISS");
const holdsProtocol = ({ verdicts }) => verdicts.every(({ secondary, passed }) => secondary || passed);

function criterionItem({ name, secondary, metric, rule, amount, percent, passed, base, adapter, threshold, within_noise: isClose }) {
  const asked = `${name}${secondary ? " (secondary)" : ""}: ${metric} ${RULE_WORDS[rule]} ${amount}${percent ? "%" : ""}`;
  if (passed == null) return html("li", {}, asked);
  const found = `${formatNumber(base)} → ${formatNumber(adapter)}; the threshold is ${formatNumber(threshold)}`;
  return html("li", {}, outcomeMark(passed), ` ${asked}`, html("p", {}, isClose ? `${found}, which lies within the 95% interval` : found));
}

// The latest judgement. Earlier ones are counted, so that a second try does not pass for a first.
function protocolCard({ name, protocol }) {
  if (!protocol) return null;
  const { sha256, criteria, judgements, trained } = protocol;
  const [latest, earlier] = [judgements.at(-1), judgements.slice(0, -1)];
  const notes = [
    latest ? `Of ${latest.adapter_path}, on ${latest.time?.replace(/^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d).*/, "$1-$2-$3 at $4:$5 UTC")}.` : "lazylora eval --protocol judges it.",
    latest?.time < trained ? "The run has trained on since then." : "",
    earlier.length ? `Judged ${earlier.length} more before, with ${earlier.filter((one) => !holdsProtocol(one)).length} missed.` : "",
    `SHA-256 ${sha256}`,
  ];
  return html("figure", { class: "protocol" },
    html("h3", {}, `The protocol of ${name}: `, latest ? outcomeMark(holdsProtocol(latest)) : "not judged yet"),
    html("ul", {}, ...(latest?.verdicts ?? criteria).map(criterionItem)), html("p", {}, notes.join(" ")));
}

// Solid lines are of each step's batch, and dashed ones of held-out data.
function preferenceFigures(variants) {
  const judged = variants.filter(({ rewards }) => rewards);
  if (!judged.length) return [];
  const chart = (yAxis, keys) => lineChart(STEP_AXIS, yAxis, judged.flatMap((one, index) =>
    Object.entries(keys).flatMap(([key, word], place) => {
      const name = judged.length > 1 ? `${one.name}: ${word}` : word;
      const colour = index * Object.keys(keys).length + place;
      const heldOut = one.evaluations.filter((line) => key in line).map((line) => [line.step, line[key]]);
      const trained = { name, colour, points: byStep(one, key) };
      return heldOut.length ? [trained, { name: `${name}, held out`, colour, dashed: true, points: heldOut }] : [trained];
    })));
  return [
    figure("Rewards", "Beta times the change in an answer's log-probability; in ORPO, times its mean.",
      chart({ label: "reward" }, { reward_chosen: "chosen", reward_rejected: "rejected" })),
    figure("Margin", "The chosen answers' reward, less the rejected ones'.", chart({ label: "margin" }, { reward_margin: "margin" })),
    figure("Ranked rightly", "A tie counts half.", chart({ label: "share", zero: true }, { reward_accuracy: "share" })),
  ];
}

function runSections(runs) {
  const variants = variantsOf(runs);
  if (!variants.length) return [];
  const metric = (key, name) => compareVariants(variants, { label: name, zero: true }, (one) => byStep(one, key));
  return [
    html("h2", {}, "Training"),
    ...variants.filter(({ setback }) => setback).map(({ name, setback }) => html("p", {}, html("strong", {}, `${name} is ${setback}.`))),
    variants.length > 1 ? variantsTable(variants) : variantFacts(variants[0]),
    ...runs.map(protocolCard),
    charts(
      figure("Loss", "Of each step's batch, before its update.", metric("loss", "loss")),
      figure("Held-out loss", "Of data that was not trained on. The ring marks the best step.", heldOutChart(variants)),
      ...preferenceFigures(variants),
      figure("Learning rate", "Of each step's update.", metric("lr", "learning rate")),
      figure("Gradient norm", "Of the whole adapter, before clipping.", metric("grad_norm", "norm"))),
    ...chooser("adapter", variants, variantDetails),
  ];
}
