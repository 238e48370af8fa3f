// Draws the flame graph of sampled call stacks, callers on top, and the chosen function's source lines.

const FLAME_ROW = 20, NARROWEST_FRAME = 0.002;
const flame = { measure: null, focus: -1, totals: [], children: new Map(), colours: new Map() };

function chooseMeasure(measure) {
  const { parents } = data.flame;
  flame.measure = measure;
  flame.totals = [...measure.own];
  flame.totals[-1] = 0;
  for (let node = parents.length - 1; node >= 0; node--) flame.totals[parents[node]] += flame.totals[node];
  for (const nodes of flame.children.values()) nodes.sort((a, b) => flame.totals[b] - flame.totals[a]);
  if (!flame.totals[flame.focus]) flame.focus = -1;
  drawFlame();
}

function frame(node, left, width, depth) {
  const name = node < 0 ? "all" : data.flame.functions[data.flame.names[node]], { unit, own } = flame.measure;
  const share = (100 * flame.totals[node] / flame.totals[-1] || 0).toFixed(1);
  const itself = node < 0 ? "" : `, itself ${quantity(own[node], unit)}`;
  const title = `${quantity(flame.totals[node], unit)} (${share}%)${itself}: ${name}`;
  const box = element("button", { className: "frame", title, node }, name), colour = flame.colours.get(name);
  Object.assign(box.style, { left: `${100 * left}%`, width: `${100 * width}%`, top: `${FLAME_ROW * depth}px`, background: colour ?? "" });
  box.onfocus = box.onpointerenter = () => { byId("frame-value").textContent = title; };
  box.onclick = () => {
    flame.focus = node;
    drawFlame();
    [...byId("flame").children].find((each) => each.node === node).focus();
  };
  return box;
}

function drawFlame() {
  const callers = [], boxes = [], whole = flame.totals[flame.focus] || 1;
  for (let node = flame.focus; node >= 0; ) callers.unshift(node = data.flame.parents[node]);
  callers.forEach((node, depth) => boxes.push(frame(node, 0, 1, depth)));
  let rows = 0;
  for (const waiting = [[flame.focus, 0, callers.length]]; waiting.length; ) {
    let [node, left, depth] = waiting.pop();
    boxes.push(frame(node, left, flame.totals[node] / whole, depth));
    rows = Math.max(rows, depth + 1);
    for (const child of flame.children.get(node) ?? []) {
      if (flame.totals[child] / whole >= NARROWEST_FRAME) waiting.push([child, left, depth + 1]);
      left += flame.totals[child] / whole;
    }
  }
  byId("flame").style.height = `${FLAME_ROW * rows}px`;
  byId("flame").replaceChildren(...boxes);
  byId("frame-value").textContent = boxes[callers.length].title;
  showLines();
}

function showLines() {
  const { own, lines } = flame.measure;
  const node = flame.focus >= 0 ? flame.focus : own.reduce((best, amount, at) => (amount > own[best] ? at : best), 0);
  const name = data.flame.names[node];
  byId("lines-title").textContent = `Hottest lines of ${data.flame.functions[name]}, from all its callers`;
  const { unit } = flame.measure;
  const figure = (text, key) => {
    const cell = element("td", { className: "number" }, text);
    if (text) cell.dataset.key = key;
    return cell;
  };
  const rows = lines[name].map(([line, amount, low, high]) => element(
    "tr", {}, element("td", {}, line), figure(count(amount, unit), amount),
    figure(high === undefined ? "" : countRange(low, high, unit), high - low),
  ));
  for (const head of byId("line-table").tHead.rows[0].cells) head.ariaSort = null;
  byId("line-table").tBodies[0].replaceChildren(...rows);
  byId("line-table").hidden = byId("lines-title").hidden = !rows.length;
}

function setUpFlame() {
  for (const [region, colour] of Object.entries(data.colours)) flame.colours.set(data.names[region], colour);
  data.flame.parents.forEach((parent, node) => {
    if (!flame.children.has(parent)) flame.children.set(parent, []);
    flame.children.get(parent).push(node);
  });
  fillSelect("measure", data.flame.measures, (measure) => measure.name, chooseMeasure);
}
