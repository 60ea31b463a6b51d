"use strict";
// Charts as SVG. Colours are written into each element, so that a saved chart stands alone.
// Users' text only ever enters the page as text nodes.

const SVG = "http://www.w3.org/2000/svg";
const MARGIN = { left: 62, right: 16, top: 10, bottom: 42 };
const CHARACTER_WIDTH = 7;
const LEAST_WIDTH = 240;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child != null));
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(SVG, tag), attributes, children);

const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const themeColours = (name) => theme(name).split(/\s+/);
const seriesColour = (index) =>
  index == null ? theme("muted") : themeColours("series")[index % themeColours("series").length];

const sum = (values) => values.reduce((total, value) => total + value, 0);
const shorten = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

// Short forms that still differ: each shows where it parts from the text most like it, or else gets a number.
function distinctLabels(texts, length) {
  if (texts.every((text) => text.length <= length)) return texts;
  const parting = (text, other) => (other === text ? 0 : [...Array(text.length + 1).keys()].find((at) => text[at] !== other[at]));
  const short = texts.map((text) => {
    const at = Math.max(...texts.map((other) => parting(text, other)));
    if (text.length <= length || at < length - 3) return shorten(text, length);
    return shorten(`${text.slice(0, 3)}…${text.slice(Math.min(at - 1, text.length + 4 - length))}`, length);
  });
  const clashes = (i) => short.some((other, j) => other === short[i] && texts[j] !== texts[i]);
  return short.map((text, i) => (clashes(i) ? `${shorten(text, length - 3)} ${i + 1}` : text));
}

function formatNumber(value, digits = 4) {
  if (!Number.isFinite(value)) return "–";
  if (value !== 0 && Math.abs(value) < 1e-3) return Number(value.toPrecision(3)).toExponential();
  return Math.abs(value) >= 1000
    ? Math.round(value).toLocaleString("en")
    : String(Number(value.toPrecision(digits)));
}

function extent(values) {
  const finite = values.filter(Number.isFinite);
  if (!finite.length) return [0, 1];
  return [finite.reduce((a, b) => Math.min(a, b)), finite.reduce((a, b) => Math.max(a, b))];
}

function roundTicks(least, most, count, whole) {
  const rough = (most - least) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(power * [1, 2, 5, 10].find((factor) => factor * power >= rough), whole ? 1 : 0);
  const first = Math.ceil(least / step - 1e-9);
  return Array.from({ length: Math.floor(most / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step);
}

function doublingTicks(least, most, count) {
  const first = Math.ceil(Math.log2(least));
  const span = Math.floor(Math.log2(most)) - first;
  const stride = Math.max(Math.ceil(span / count), 1);
  if (span < 1) return [least, most];
  return Array.from({ length: Math.floor(span / stride) + 1 }, (_, i) => 2 ** (first + i * stride));
}

// An axis is {label, log, whole, zero}. Its scale maps values to pixels, and has ticks.
function makeScale(axis, [least, most], [from, to], tickSpacing) {
  if (axis.zero) least = Math.min(least, 0);
  if (axis.whole) most = Math.max(most, least + 1);
  if (least === most) [least, most] = axis.log ? [least / 2, most * 2] : [least, most + 1];
  const warp = axis.log ? Math.log2 : (value) => value;
  const scale = (value) => from + ((warp(value) - warp(least)) / (warp(most) - warp(least))) * (to - from);
  const count = Math.max(Math.abs(to - from) / tickSpacing, 2);
  const ticks = axis.log ? doublingTicks(least, most, count) : roundTicks(least, most, count, axis.whole);
  scale.ticks = ticks.map((value) => ({ at: scale(value), text: formatNumber(value, 3) }));
  return scale;
}

const label = (text, x, y, anchor, more = {}) =>
  svg("text", { x, y, "text-anchor": anchor, fill: theme("muted"), ...more }, text);

// An empty chart, with a legend of {name, colour, dashed} above the plotting area.
function makeCanvas(width, plotHeight, legend = [], margin = MARGIN) {
  const root = svg("svg", { width, "font-family": "system-ui, sans-serif", "font-size": 12, role: "img" });
  root.append(svg("rect", { width: "100%", height: "100%", fill: theme("card") }));
  let [x, y] = [0, legend.length ? 12 : 0];
  const texts = distinctLabels(legend.map(({ name }) => name), 36);
  for (const [index, { colour, dashed }] of legend.entries()) {
    const text = texts[index];
    const length = 36 + CHARACTER_WIDTH * text.length;
    if (x > 0 && x + length > width) [x, y] = [0, y + 18];
    const stroke = { stroke: seriesColour(colour), "stroke-width": 3, "stroke-dasharray": dashed ? "5 3" : "none" };
    root.append(svg("line", { x1: x, x2: x + 18, y1: y - 4, y2: y - 4, ...stroke }), label(text, x + 23, y, "start"));
    x += length;
  }
  const top = y + margin.top + 4;
  const height = top + plotHeight + margin.bottom;
  fill(root, { height, viewBox: `0 0 ${width} ${height}` }, []);
  return { root, left: margin.left, right: width - margin.right, top, bottom: top + plotHeight };
}

function drawAxes({ root, left, right, top, bottom }, xLabel, xTicks, yLabel, yTicks) {
  for (const { at, text } of yTicks) {
    root.append(svg("line", { x1: left - 4, x2: right, y1: at, y2: at, stroke: theme("grid") }));
    root.append(label(text, left - 7, at + 4, "end"));
  }
  for (const { at, text } of xTicks) {
    root.append(svg("line", { x1: at, x2: at, y1: bottom, y2: bottom + 4, stroke: theme("muted") }));
    root.append(label(text, at, bottom + 17, "middle"));
  }
  root.append(label(xLabel, (left + right) / 2, bottom + 36, "middle"));
  root.append(label(yLabel, -(top + bottom) / 2, 11, "middle", { transform: "rotate(-90)" }));
}

// describe(x, y) gives the lines to show for a point of the chart, or null.
function showOnHover(root, describe, leave = () => {}) {
  const tooltip = document.getElementById("tooltip");
  const show = (event) => {
    const box = root.getBoundingClientRect();
    const lines = describe(event.clientX - box.left, event.clientY - box.top);
    tooltip.hidden = !lines;
    if (!lines) return;
    tooltip.textContent = lines.join("\n");
    tooltip.style.left = "0";
    const room = document.documentElement.clientWidth - tooltip.offsetWidth - 4;
    tooltip.style.left = `${Math.max(Math.min(event.clientX + 14, room), 4)}px`;
    tooltip.style.top = `${Math.max(event.clientY - tooltip.offsetHeight - 10, 4)}px`;
  };
  root.addEventListener("pointermove", show);
  root.addEventListener("pointerdown", show);
  root.addEventListener("pointerleave", (event) => {
    if (event.pointerType === "touch") return;
    tooltip.hidden = true;
    leave();
  });
}

function drawLine(root, { points, colour, dashed, ringed }, xScale, yScale) {
  const places = points.map(([x, y]) => [xScale(x).toFixed(1), yScale(y).toFixed(1)]);
  root.append(svg("polyline", {
    points: places.join(" "), fill: "none", stroke: seriesColour(colour), "stroke-width": dashed ? 1.5 : 2,
    "stroke-linejoin": "round", "stroke-dasharray": dashed ? "5 4" : "none",
  }));
  if (points.length <= (dashed ? 1 : 24))
    for (const [cx, cy] of places) root.append(svg("circle", { cx, cy, r: 3, fill: seriesColour(colour) }));
  for (const [x, y] of points.filter(([step]) => step === ringed))
    root.append(svg("circle", { class: "ring", cx: xScale(x), cy: yScale(y), r: 7, fill: "none", stroke: seriesColour(colour), "stroke-width": 2 }));
}

// A series is {name, points: [[x, y]], colour, dashed, ringed: an x}; without a colour it is grey.
// It may have a band: [[x, low, high]].
function lineChart(xAxis, yAxis, allSeries) {
  const series = allSeries
    .map((one) => ({ ...one, points: one.points.filter((point) => point.every(Number.isFinite)) }))
    .filter((one) => one.points.length);
  if (!series.length) return null;
  const points = series.flatMap((one) => one.points);
  return (width) => {
    const canvas = makeCanvas(width, 190, series.length > 1 ? series : []);
    const { root, left, right, top, bottom } = canvas;
    const bands = series.map(({ band = [] }) => band.filter((stretch) => stretch.every(Number.isFinite)));
    const [least, most] = extent([...points, ...bands.flat()].flatMap(([, ...ys]) => ys));
    const air = (most - least) * 0.05;
    const xScale = makeScale(xAxis, extent(points.map(([x]) => x)), [left + 6, right - 6], 44);
    const yScale = makeScale(yAxis, [least < 0 ? least : Math.max(least - air, 0), most + air], [bottom, top], 34);
    drawAxes(canvas, xAxis.label, xScale.ticks, yAxis.label, yScale.ticks);
    bands.forEach((band, index) => {
      const edge = (side) => band.map((stretch) => [xScale(stretch[0]).toFixed(1), yScale(stretch[side]).toFixed(1)]);
      if (band.length) root.append(svg("polygon", { points: [...edge(1), ...edge(2).reverse()].join(" "), fill: seriesColour(series[index].colour), opacity: 0.2 }));
    });
    for (const one of series) drawLine(root, one, xScale, yScale);
    const cursor = svg("line", { y1: top, y2: bottom, stroke: theme("muted"), visibility: "hidden" });
    root.append(cursor);
    showOnHover(root, (pixel) => {
      const [x] = points.reduce((a, b) => (Math.abs(xScale(b[0]) - pixel) < Math.abs(xScale(a[0]) - pixel) ? b : a));
      fill(cursor, { x1: xScale(x), x2: xScale(x), visibility: "visible" }, []);
      const values = series.flatMap(({ name, points: own }) =>
        own.filter((point) => point[0] === x).map(([, y]) => `${name}: ${formatNumber(y)}`));
      return [`${xAxis.label}: ${formatNumber(x)}`, ...values];
    }, () => cursor.setAttribute("visibility", "hidden"));
    return root;
  };
}

// rows[r][c] run from 0 to 1. One picture holds them all: a trace can have 80,000 cells.
function paintCells(rows, x, y, width, height) {
  const ramp = themeColours("ramp").map((hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)));
  const picture = html("canvas", { width: rows[0].length, height: rows.length });
  const pixels = new ImageData(picture.width, picture.height);
  rows.flat().forEach((level, index) => {
    if (!Number.isFinite(level)) return;
    const along = level * (ramp.length - 1);
    const stop = Math.min(Math.floor(along), ramp.length - 2);
    const colour = ramp[stop].map((from, channel) => from + (ramp[stop + 1][channel] - from) * (along - stop));
    pixels.data.set([...colour, 255], 4 * index);
  });
  picture.getContext("2d").putImageData(pixels, 0, 0);
  const style = width >= picture.width ? "image-rendering: pixelated" : "";
  return svg("image", { x, y, width, height, preserveAspectRatio: "none", href: picture.toDataURL(), style });
}

function cellTicks(names, from, to, spacing) {
  const size = (to - from) / names.length;
  const stride = roundTicks(0, Math.max(spacing / size, 1) * 10, 10, true)[1];
  const ticks = distinctLabels(names.map(String), 12).map((text, index) => ({ at: from + (index + 0.5) * size, text }));
  return ticks.filter((_, index) => index % stride === 0);
}

// Both axes are {label, names}; rows[r][c] is a value, shaded by `warp` over `range`, or else from the least
// to the most. If `numbered`, cells that have room show their values.
function heatMap(xAxis, yAxis, rows, valueLabel, warp = (value) => value, { range, numbered } = {}) {
  if (!rows.length || !rows[0].length) return null;
  const [least, most] = range ?? extent(rows.flat().filter((value) => Number.isFinite(warp(value))));
  const level = (value) => (value == null ? NaN : Math.max((warp(value) - warp(least)) / (warp(most) - warp(least) || 1), 0));
  const room = ({ names }) => CHARACTER_WIDTH * Math.min(extent(names.map((name) => String(name).length))[1], 12);
  return (width) => {
    const margin = { ...MARGIN, top: 28, left: Math.max(MARGIN.left, room(yAxis) + 26) };
    const canvas = makeCanvas(width, Math.min(Math.max(rows.length * 20, 172), 368), [], margin);
    const { root, left, right, top, bottom } = canvas;
    drawAxes(canvas, xAxis.label, cellTicks(xAxis.names, left, right, room(xAxis) + 22),
      yAxis.label, cellTicks(yAxis.names, top, bottom, 20));
    root.append(paintCells(rows.map((row) => row.map(level)), left, top, right - left, bottom - top));
    const [cellWidth, cellHeight] = [(right - left) / rows[0].length, (bottom - top) / rows.length];
    for (const [r, row] of numbered && cellWidth > 50 ? rows.entries() : [])
      row.forEach((value, c) => root.append(label(value == null ? "–" : String(Number(value.toPrecision(2))), left + (c + 0.5) * cellWidth, top + (r + 0.5) * cellHeight + 4, "middle",
        { class: "cell", fill: theme(level(value) > 0.45 ? "card" : "text") })));
    root.append(paintCells([Array.from({ length: 64 }, (_, i) => i / 63)], right - 112, 8, 64, 10));
    root.append(label(`${valueLabel}  ${formatNumber(least, 3)}`, right - 117, 17, "end"));
    root.append(label(formatNumber(most, 3), right - 43, 17, "start"));
    showOnHover(root, (x, y) => {
      const column = Math.floor(((x - left) / (right - left)) * rows[0].length);
      const row = Math.floor(((y - top) / (bottom - top)) * rows.length);
      if (rows[row]?.[column] === undefined) return null;
      return [`${yAxis.label}: ${yAxis.names[row]}`, `${xAxis.label}: ${xAxis.names[column]}`,
        `${valueLabel}: ${formatNumber(rows[row][column])}`];
    });
    return root;
  };
}

function saveChart(root, title) {
  const file = new Blob([new XMLSerializer().serializeToString(root)], { type: "image/svg+xml" });
  const name = title.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-");
  const link = html("a", { href: URL.createObjectURL(file), download: `${name}.svg` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// A card for a chart, which is a function from a width to an SVG element; none for a null chart.
function figure(title, note, chart, wide = false) {
  if (!chart) return null;
  const plot = html("div", { class: "plot" });
  const save = html("button", { type: "button" }, "Save SVG");
  save.addEventListener("click", () => saveChart(plot.firstChild, title));
  plot.draw = () => plot.replaceChildren(fill(chart(Math.max(plot.clientWidth, LEAST_WIDTH)), { "aria-label": title }, []));
  const caption = html("figcaption", {}, html("div", {}, html("h3", {}, title), html("p", {}, note)), save);
  return html("figure", wide ? { class: "wide" } : {}, caption, plot);
}

function drawCharts() {
  for (const plot of document.querySelectorAll(".plot")) plot.draw();
}

const charts = (...figures) => html("div", { class: "charts" }, ...figures);

// Pairs of a name and a value; those without a value are left out.
function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null);
  return html("dl", { class: "facts" }, ...known.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
}

function dataTable({ title, columns }, rows, open = false) {
  if (!rows?.length) return null;
  const cell = (value) => (typeof value === "string" ? html("td", { class: "text" }, value) : html("td", {}, formatNumber(value)));
  const table = html("table", {}, html("tr", {}, ...columns.map(({ heading }) => html("th", {}, heading))));
  for (const row of rows) table.append(html("tr", {}, ...columns.map(({ key }) => cell(row[key]))));
  const meanings = columns.filter(({ meaning }) => meaning).map(({ heading, meaning }) => html("li", {}, `${heading}: ${meaning}`));
  return html("details", open ? { open: "" } : {}, html("summary", {}, title), table, meanings.length ? html("ul", { class: "legend" }, ...meanings) : null);
}

// Shows build(item) for one of several named items.
function chooser(name, items, build) {
  const shown = html("div", {}, ...build(items[0]));
  if (items.length < 2) return [shown];
  const menu = html("select", { "aria-label": name }, ...items.map((item) => html("option", {}, item.name)));
  menu.addEventListener("change", () => {
    shown.replaceChildren(html("div", {}, ...build(items[menu.selectedIndex])));
    drawCharts();
  });
  return [menu, shown];
}
