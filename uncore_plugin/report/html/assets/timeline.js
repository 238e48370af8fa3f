// Puts the charts of one node, or of all, over the time axis.

const FEW_CURVES = 4, TALLEST_PINNED = 240;
const timeline = { view: null, charts: [], filter: searchBox("Filter series", () => showView(timeline.view)) };

function draw() {
  if (!timeline.view || !byId("stage").clientWidth) return;
  const style = getComputedStyle(byId("stage"));
  for (const name in theme) theme[name] = style.getPropertyValue(`--${name}`);
  axis.gutter = parseFloat(style.getPropertyValue("--gutter"));
  axis.width = Math.max(1, byId("stage").clientWidth - axis.gutter - MARGIN);
  for (const chart of timeline.charts) chart.steps = (chart.curves ?? []).map((curve) => visibleSteps(curve, chart.stepPixels));
  for (const chart of timeline.charts) {
    chart.canvas.width = (axis.width + axis.gutter + MARGIN) * devicePixelRatio;
    chart.canvas.height = chart.height * devicePixelRatio;
    const context = chart.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = '11px system-ui, "Segoe UI", sans-serif';
    context.textBaseline = "middle";
    chart.draw(context);
  }
  const step = (axis.to - axis.from) / 100;
  byId("window").value = `${moment(axis.from, step)} to ${moment(axis.to, step)}`;
  const isCoarse = marked.tick > (axis.to - axis.from) / axis.width;
  const rounding = isCoarse ? `The strip and the shading are rounded outwards to ${quantity(marked.tick, "s")}.` : "";
  byId("marked-note").textContent = marked.stretches.length ? rounding : `It has no calls on ${timeline.view.name}.`;
  showTip();
}

function setWindow(from, to) {
  const length = Math.min(whole[1] - whole[0], Math.max(to - from, 1e-8, Math.abs(to) * 1e-12));
  axis.from = Math.max(whole[0], Math.min(from, whole[1] - length));
  axis.to = axis.from + length;
  draw();
}

// -1 marks none.
function markRegion(region) {
  marked.region = region;
  followMark();
  if (!timeline.view) return;
  byId("marked").hidden = region < 0;
  marked.stretches = stretchesOf(region, timeline.view.hosts);
  marked.tick = stretchTick(region, timeline.view.hosts);
  byId("marked-name").textContent = byId("marked-name").title = data.names[region] ?? "";
  draw();
}

// A panel's curves that pass the filter. It takes a name as the trace has it, where a title has a * for the device.
function chosenCurves(panel, matches) {
  const fullName = (curve) => panel.title.replace(/(device=|hwmon)\*/, () => curve.label);
  return panel.lines.map(curveOf).filter((curve) => matches(`${panel.title} ${curve.label} ${fullName(curve)}`));
}

function nodesOf(chart) {
  chart.canvas = element("canvas", { ariaLabel: chart.caption?.[0].textContent ?? "", role: "img" });
  chart.canvas.style.height = `${chart.height}px`;
  return chart.caption ? [element("div", { className: "caption" }, ...chart.caption), chart.canvas] : [chart.canvas];
}

function showView(view) {
  const matches = matcher(timeline.filter);
  const chartsOf = (panels, make) => panels.flatMap((panel) => {
    const curves = chosenCurves(panel, matches);
    return curves.length ? [make(panel, curves)] : [];
  });
  const pinned = [axisChart(), ...(data.presences.length ? [markedChart()] : []), ...trackCharts(view.tracks.map(trackOf))];
  const others = [...chartsOf(view.panels, panelChart), ...chartsOf(view.heatMaps, heatChart)];
  Object.assign(timeline, { view, charts: [...pinned, ...others] });
  byId("pinned").replaceChildren(...pinned.flatMap(nodesOf));
  byId("pinned").classList.toggle("sticky", pinned.reduce((sum, chart) => sum + chart.height, 0) < TALLEST_PINNED);
  byId("charts").replaceChildren(...others.flatMap(nodesOf));
  const count = view.panels.length + view.heatMaps.length;
  const filtered = others.length < count ? `The filter leaves ${others.length} of ${count} charts.` : "";
  const stacked = view.tracks.length ? "Calls too short to draw are stacked, each as high as its share of the time." : "";
  byId("note").textContent = [filtered, stacked, view.note, data.advice].filter(Boolean).join(" ");
  markRegion(marked.region);
}

function setUpTimeline() {
  const curves = (view) => [...view.panels, ...view.heatMaps].flatMap((panel) => panel.lines).length;
  if (data.views.some((view) => curves(view) > FEW_CURVES)) byId("view").after(timeline.filter);
  byId("view").hidden = data.views.length < 2;
  byId("unmark").onclick = () => {
    byId("stage").focus({ preventScroll: true });
    markRegion(-1);
  };
  darkScheme.onchange = draw;
  fillSelect("view", data.views, (view) => view.name, showView);
}
