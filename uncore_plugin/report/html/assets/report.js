// Draws the timelines and the region table. Names come from the trace, so they only ever become text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const GUTTER = 110, MARGIN = 8, PANEL_HEIGHT = 104, REGION_ROW = 19, THIN_ROW = 13;
const HEAT = data.heatColours;
const MEANINGS = {
  estimate: "What it moved itself, by the fit",
  bounds: "Where the truth lies, as far as the data tells",
  rate: "Its inclusive estimate over the time in which any thread was in it",
  exclusive: "Booked while the region was innermost",
  "of total": "Its own part of the total",
  inclusive: "Booked while the region was open at all",
  "while active": "The counter's whole rate while any thread was in the region",
  shared: "The part of its time in which other threads were in other regions",
  coverage: "The part of its time that the samples span",
};
const whole = data.span[1] > data.span[0] ? data.span : [data.span[0], data.span[0] + 1e-6];
const state = { from: whole[0], to: whole[1], charts: [], tracks: [], marked: -1, sort: null, dragFrom: null };

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function swatch(background, className = "swatch") {
  const node = element("span", { className });
  node.style.background = background;
  return node;
}

function unpack(text, Type) {
  return new Type(Uint8Array.from(atob(text), (character) => character.charCodeAt(0)).buffer);
}

// The index of the first item that is greater than `value`.
function after(sorted, value) {
  let low = 0, high = sorted.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] <= value) low = middle + 1; else high = middle;
  }
  return low;
}

// ---- Numbers

function quantity(value, unit, size = value) {
  if (!Number.isFinite(value)) return "no data";
  const joined = ["B", "B/s", "J", "W", "Hz", "s"].includes(unit);
  const least = ["J", "W", "s"].includes(unit) ? -3 : 0, most = ["s", "%", "ns"].includes(unit) ? 0 : 6;
  const power = size ? Math.max(least, Math.min(most, Math.floor(Math.log10(Math.abs(size)) / 3))) : 0;
  const prefix = ["n", "\u00b5", "m", "", "k", "M", "G", "T", "P", "E"][power + 3];
  const space = joined || !prefix || unit.startsWith("/") ? "" : " ";
  return `${+(value / 1000 ** power).toPrecision(4)} ${prefix}${space}${unit}`.trim();
}

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
}

function moment(time, step) {
  return `${time.toFixed(Math.min(12, Math.max(0, -Math.floor(Math.log10(step) + 1e-9))))} s`;
}

// ---- Charts. Each has a canvas, `draw(context)`, and `tell(time, y)` for the tooltip.

const plotWidth = () => Math.max(1, byId("stage").clientWidth - GUTTER - MARGIN);
const xOf = (time) => GUTTER + ((time - state.from) / (state.to - state.from)) * state.width;
const timeOf = (x) => state.from + ((x - GUTTER) / state.width) * (state.to - state.from);
const clampX = (x) => Math.max(GUTTER, Math.min(GUTTER + state.width, x));
const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

function ticks() {
  const step = roundStep((state.to - state.from) / Math.max(2, state.width / 110)), found = [];
  for (let i = Math.ceil(state.from / step); i * step <= state.to; i++) found.push([xOf(i * step), moment(i * step, step)]);
  return found;
}

function gutterLabel(context, text, y) {
  while (text.length > 2 && context.measureText(text).width > GUTTER - 10) text = "\u2026" + text.slice(2);
  context.fillStyle = state.faint;
  context.textAlign = "right";
  context.fillText(text, GUTTER - 8, y);
}

function curveOf(line, index) {
  const mean = unpack(line.mean, Float32Array), bound = (text) => (text ? unpack(text, Float32Array) : mean);
  const colour = data.lineColours[index % data.lineColours.length];
  return { label: line.label, colour, edges: unpack(line.edges, Float64Array), mean, low: bound(line.low), high: bound(line.high) };
}

// The visible steps of a curve. Those within one pixel become one that keeps their lowest and highest value.
function visibleSteps(curve) {
  const steps = [], end = Math.min(curve.mean.length, after(curve.edges, state.to));
  let last = null;
  for (let i = Math.max(0, after(curve.edges, state.from) - 1); i < end; i++) {
    if (Number.isNaN(curve.mean[i])) { last = null; continue; }
    const left = clampX(xOf(curve.edges[i])), right = clampX(xOf(curve.edges[i + 1])), weight = right - left + 1e-9;
    if (!last || right - last.left > 1) {
      steps.push((last = { left, sum: 0, weight: 0, low: Infinity, high: -Infinity, joined: last !== null }));
    }
    last.right = right;
    last.sum += curve.mean[i] * weight;
    last.weight += weight;
    last.low = Math.min(last.low, curve.low[i]);
    last.high = Math.max(last.high, curve.high[i]);
  }
  return steps;
}

function valueAt(curve, time, unit) {
  const i = after(curve.edges, time) - 1, text = quantity(curve.mean[i], unit);
  return curve.high[i] > curve.low[i] ? `${text} (${quantity(curve.low[i], unit)} to ${quantity(curve.high[i], unit)})` : text;
}

function axisChart() {
  return {
    height: 20,
    draw(context) {
      context.textAlign = "center";
      context.fillStyle = state.faint;
      for (const [x, label] of ticks()) {
        context.fillText(label, Math.min(x, GUTTER + state.width + MARGIN - context.measureText(label).width / 2), 8);
        context.fillRect(Math.round(x), 16, 1, 4);
      }
    },
    tell: () => [],
  };
}

function eachVisibleCall(track, visit) {
  for (let i = 0; i < track.start.length; i++) {
    if (track.end[i] < state.from || track.start[i] > state.to) continue;
    const left = clampX(xOf(track.start[i]));
    visit(i, left, Math.max(0.5, clampX(xOf(track.end[i])) - left));
  }
}

function trackChart(track) {
  const row = state.tracks.length > 8 ? THIN_ROW : REGION_ROW, rowOf = (i) => Math.min(track.depth[i], track.rows - 1);
  return {
    height: track.rows * row + 2,
    draw(context) {
      gutterLabel(context, track.name, row / 2);
      context.textAlign = "left";
      eachVisibleCall(track, (i, left, width) => {
        const [name, colour] = data.regions[track.region[i]], top = rowOf(i) * row;
        context.globalAlpha = state.marked < 0 || state.marked === track.region[i] ? 1 : 0.3;
        context.fillStyle = colour;
        if (track.depth[i] >= track.rows && width > 1) context.clearRect(left, top, width, row - 1);
        context.fillRect(left, top, width > 4 ? width - 1 : width, row - 1);
        if (width > 30 && context.measureText(name).width < width - 8) {
          context.fillStyle = "#1b2430";
          context.fillText(name, left + 4, top + row / 2);
        }
      });
    },
    tell(time, y) {
      const i = track.start.findLastIndex((start, at) => start <= time && time <= track.end[at] && rowOf(at) <= y / row);
      if (i < 0) return [[null, track.label]];
      const [name, colour] = data.regions[track.region[i]], length = quantity(track.end[i] - track.start[i], "s");
      const text = track.calls[i] > 1 ? `${track.calls[i]} short calls in ${length}; the longest is ${name}` : `${name}: ${length}`;
      return [[null, track.label], [colour, text]];
    },
  };
}

// Behind the curves: the marked region on every thread, or else the innermost regions of a single thread.
function shadeRegions(context, top, height) {
  if (state.marked < 0 && state.tracks.length !== 1) return;
  for (const track of state.tracks) {
    eachVisibleCall(track, (i, left, width) => {
      if (state.marked < 0 ? width < 3 : track.region[i] !== state.marked) return;
      context.clearRect(left, top, width, height);
      context.globalAlpha = state.marked < 0 ? 0.17 : 0.45;
      context.fillStyle = data.regions[track.region[i]][1];
      context.fillRect(left, top, width, height);
    });
  }
  context.globalAlpha = 1;
}

function extremes(charts) {
  let low = 0, high = 0;
  for (const step of charts.flatMap((chart) => chart.steps.flat())) {
    low = Math.min(low, step.low);
    high = Math.max(high, step.high);
  }
  return [low, high > low ? high : 1];
}

function panelChart(panel) {
  const curves = panel.lines.map(curveOf), top = 7, bottom = PANEL_HEIGHT - 7;
  const legend = curves.filter((curve) => curve.label).map((curve) => element("span", {}, swatch(curve.colour), curve.label));
  const plain = /^(events)?\/s$/.test(panel.unit), axisUnit = plain ? "/s" : panel.unit;
  const chart = {
    height: PANEL_HEIGHT,
    family: panel.family,
    caption: [element("b", {}, panel.title), ...legend],
    curves,
    draw(context) {
      const [low, peak] = extremes(state.charts.filter((other) => other === chart || (chart.family && other.family === chart.family)));
      const high = low + (peak - low) * 1.06, step = roundStep((high - low) / 5);
      const yOf = (value) => bottom - ((value - low) / (high - low)) * (bottom - top);
      shadeRegions(context, top, bottom - top);
      for (let i = Math.ceil(low / step); i * step <= high; i++) {
        context.fillStyle = state.rule;
        context.fillRect(GUTTER, Math.round(yOf(i * step)), state.width, 1);
        gutterLabel(context, i ? quantity(i * step, axisUnit, Math.max(high, -low)) : "0", yOf(i * step));
      }
      curves.forEach((curve, index) => {
        const steps = chart.steps[index];
        context.fillStyle = context.strokeStyle = curve.colour;
        context.globalAlpha = 0.55;
        for (const s of steps) {
          const left = Math.floor(s.left), width = Math.max(1, Math.floor(s.right) - left); // whole pixels, or peaks fade
          context.fillRect(left, yOf(s.high), width, yOf(s.low) - yOf(s.high));
        }
        context.globalAlpha = 1;
        context.lineWidth = 1.4;
        context.lineJoin = context.lineCap = "round";
        context.beginPath();
        for (const s of steps) {
          context[s.joined ? "lineTo" : "moveTo"](s.left, yOf(s.sum / s.weight));
          context.lineTo(s.right, yOf(s.sum / s.weight));
        }
        context.stroke();
      });
    },
    tell: (time) => curves.map((curve) => [curve.colour, `${curve.label || panel.title}: ${valueAt(curve, time, panel.unit)}`]),
  };
  return chart;
}

function heatColour(fraction) {
  const position = Math.max(0, Math.min(1, fraction)) * (HEAT.length - 1), i = Math.min(HEAT.length - 2, Math.floor(position));
  return `rgb(${HEAT[i].map((part, k) => Math.round(part + (HEAT[i + 1][k] - part) * (position - i)))})`;
}

function heatChart(panel) {
  const curves = panel.lines.map(curveOf), row = curves.length > 48 ? 5 : THIN_ROW, most = element("span", {});
  const ramp = swatch(`linear-gradient(to right, ${HEAT.map((colour) => `rgb(${colour})`)})`, "swatch ramp");
  const chart = {
    height: curves.length * row + 6,
    caption: [element("b", {}, `${panel.title}, by box`), element("span", {}, "0", ramp, most)],
    curves,
    draw(context) {
      const high = extremes([chart])[1];
      most.textContent = quantity(high, panel.unit);
      curves.forEach((curve, index) => {
        if (index % Math.ceil(THIN_ROW / row) === 0) gutterLabel(context, curve.label.replace("package ", "pkg "), (index + 0.5) * row + 4);
        for (const s of chart.steps[index]) {
          context.fillStyle = heatColour(s.high / high);
          context.fillRect(Math.floor(s.left), index * row + 4, Math.max(1, Math.ceil(s.right) - Math.floor(s.left)), row - 1);
        }
      });
    },
    tell(time, y) {
      const curve = curves[Math.floor((y - 4) / row)];
      return curve ? [[null, `${curve.label}: ${valueAt(curve, time, panel.unit)}`]] : [];
    },
  };
  return chart;
}

function draw() {
  Object.assign(state, { width: plotWidth(), faint: theme("--faint"), rule: theme("--rule") });
  for (const chart of state.charts) chart.steps = (chart.curves ?? []).map(visibleSteps);
  for (const chart of state.charts) {
    chart.canvas.width = (state.width + GUTTER + MARGIN) * devicePixelRatio;
    chart.canvas.height = chart.height * devicePixelRatio;
    const context = chart.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = '11px system-ui, "Segoe UI", sans-serif';
    context.textBaseline = "middle";
    chart.draw(context);
  }
  const step = (state.to - state.from) / 100;
  byId("window").value = `${moment(state.from, step)} to ${moment(state.to, step)}`;
}

function showView(view) {
  const whole32 = (text) => unpack(text, Int32Array), parts = view.tracks.map((track) => track.label.split(": "));
  const differs = (at) => parts.some((each) => each[at] !== parts[0][at]);
  state.tracks = view.tracks.map((track, i) => ({
    ...track,
    name: parts[i].filter((_, at) => differs(at)).join(": ") || parts[i].at(-1),
    start: unpack(track.start, Float64Array),
    end: unpack(track.end, Float64Array),
    region: whole32(track.region),
    depth: whole32(track.depth),
    calls: whole32(track.calls),
  }));
  const pinned = [axisChart(), ...state.tracks.map(trackChart)];
  const others = [...view.panels.map(panelChart), ...view.heatMaps.map(heatChart)];
  state.charts = [...pinned, ...others];
  const nodesOf = (chart) => {
    chart.canvas = element("canvas", { ariaLabel: chart.caption?.[0].textContent ?? "", role: "img" });
    chart.canvas.style.height = `${chart.height}px`;
    return chart.caption ? [element("div", { className: "caption" }, ...chart.caption), chart.canvas] : [chart.canvas];
  };
  byId("pinned").replaceChildren(...pinned.flatMap(nodesOf));
  byId("pinned").classList.toggle("sticky", pinned.reduce((sum, chart) => sum + chart.height, 0) < 240);
  byId("charts").replaceChildren(...others.flatMap(nodesOf));
  const noBoxes = data.views.length === 1 && view.panels.length && !view.heatMaps.length;
  byId("note").textContent = `${view.note} ${noBoxes ? "Record with --per-box for a heat map of the boxes." : ""}`.trim();
  draw();
}

// ---- Zooming

function setWindow(from, to) {
  const length = Math.min(whole[1] - whole[0], Math.max(to - from, 1e-8, Math.abs(to) * 1e-12));
  state.from = Math.max(whole[0], Math.min(from, whole[1] - length));
  state.to = state.from + length;
  draw();
}

function zoom(factor, around = (state.from + state.to) / 2) {
  setWindow(around - (around - state.from) * factor, around + (state.to - around) * factor);
}

function place(id, left, width) {
  byId(id).hidden = false;
  Object.assign(byId(id).style, { left: `${left}px`, width: `${width}px` });
}

function showTip(event, x) {
  const chart = state.charts.find((each) => each.canvas === event.target), tip = byId("tip");
  const lines = [[null, moment(timeOf(x), (state.to - state.from) / state.width)], ...(chart?.tell(timeOf(x), event.offsetY) ?? [])];
  tip.replaceChildren(...lines.map(([colour, text]) => element("div", {}, colour ? swatch(colour) : "", text)));
  tip.hidden = false;
  const flipped = event.clientX > innerWidth / 2;
  tip.style.left = flipped ? "auto" : `${event.clientX + 14}px`;
  tip.style.right = flipped ? `${document.documentElement.clientWidth - event.clientX + 14}px` : "auto";
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
}

function setUpTimeline() {
  const stage = byId("stage"), xIn = (event) => clampX(event.clientX - stage.getBoundingClientRect().left);
  stage.onpointerdown = (event) => { state.dragFrom = event.button === 0 ? xIn(event) : null; };
  stage.onpointermove = (event) => {
    const x = xIn(event);
    place("cursor", x, 1);
    showTip(event, x);
    if (state.dragFrom !== null) place("selection", Math.min(x, state.dragFrom), Math.abs(x - state.dragFrom));
  };
  stage.onpointerleave = () => { byId("cursor").hidden = byId("tip").hidden = true; };
  onpointerup = onpointercancel = (event) => {
    const from = state.dragFrom, x = xIn(event);
    state.dragFrom = null;
    byId("selection").hidden = true;
    if (event.type === "pointerup" && from !== null && Math.abs(x - from) > 3) {
      setWindow(timeOf(Math.min(x, from)), timeOf(Math.max(x, from)));
    }
  };
  stage.addEventListener("wheel", (event) => {
    const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (event.ctrlKey || event.metaKey) {
      zoom(Math.exp(event.deltaY / 300), timeOf(xIn(event)));
    } else if (sideways) {
      const shift = ((event.deltaX || event.deltaY) / state.width) * (state.to - state.from);
      setWindow(state.from + shift, state.to + shift);
    } else return;
    event.preventDefault();
  }, { passive: false });
  stage.ondblclick = byId("reset").onclick = () => setWindow(...whole);
  byId("zoom-in").onclick = () => zoom(0.5);
  byId("zoom-out").onclick = () => zoom(2);
  onresize = matchMedia("(prefers-color-scheme: dark)").onchange = draw;
  byId("view").hidden = data.views.length < 2;
  fillSelect("view", data.views, (view) => view.name, showView);
}

function fillSelect(id, choices, labelOf, show) {
  for (const choice of choices) byId(id).append(element("option", {}, labelOf(choice)));
  byId(id).onchange = () => show(choices[byId(id).selectedIndex]);
  show(choices[0]);
}

// ---- The region table

const regionIndex = new Map(data.regions.map(([name], index) => [name, index]));

function compare(a, b, descending) {
  if (a === null || b === null) return (a === null) - (b === null); // what is absent always comes last
  return (typeof a === "string" ? a.localeCompare(b, undefined, { numeric: true }) : a - b) * (descending ? -1 : 1);
}

function showRegions(table) {
  const names = table.headers.map((header) => header.replace(">", ""));
  if (!names.includes(state.sort?.name)) state.sort = { name: names[2], descending: true };
  const columns = names.map((_, column) => column).filter((column) => table.rows.some((row) => row[column]));
  const sorted = names.indexOf(state.sort.name), isNumber = (column) => table.headers[column].startsWith(">");
  const heads = columns.map((column) => {
    const button = element("button", { title: MEANINGS[names[column]] ?? "" }, names[column]);
    const head = element("th", { className: isNumber(column) ? "number" : "" }, button);
    if (column === sorted) head.ariaSort = state.sort.descending ? "descending" : "ascending";
    head.onclick = () => {
      state.sort = { name: names[column], descending: column === sorted ? !state.sort.descending : column > 0 };
      showRegions(table);
    };
    return head;
  });
  const order = table.rows.map((_, i) => i).sort((a, b) => compare(table.keys[a][sorted], table.keys[b][sorted], state.sort.descending));
  const rows = order.map((i) => {
    const region = regionIndex.get(table.keys[i][0]) ?? -1;
    const cells = columns.map((column) => {
      const cell = element("td", { className: isNumber(column) ? "number" : "" }, table.rows[i][column]);
      if (column === 0) cell.prepend(swatch(region < 0 ? "none" : data.regions[region][1]));
      if (table.rows[i][column] === "short") cell.title = "Its calls are short beside the sampling interval";
      if (names[column] === "of total") {
        cell.classList.add("share");
        cell.style.setProperty("--share", `${100 * (table.keys[i][column] ?? 0)}%`);
      }
      return cell;
    });
    const mark = () => {
      state.marked = state.marked === region ? -1 : region;
      showRegions(table);
      draw();
    };
    return element("tr", { className: region >= 0 && region === state.marked ? "marked" : "", onclick: mark }, ...cells);
  });
  byId("region-table").tHead.replaceChildren(element("tr", {}, ...heads));
  byId("region-table").tBodies[0].replaceChildren(...rows);
  byId("region-note").textContent = table.footnote;
}

if (data.views.length) setUpTimeline(); else byId("timeline").hidden = true;
if (byId("timeline").offsetHeight > 1200) byId("timeline").before(byId("regions")); // or nobody would find it
if (data.regionTables.length) fillSelect("ranking", data.regionTables, (table) => table.title, showRegions);
else byId("regions").hidden = true;
