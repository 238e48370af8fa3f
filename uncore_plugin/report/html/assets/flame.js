// Draws the flame graph of sampled call stacks, callers on top, and the chosen function's source lines.
// A frame stands for a list of nodes: one, or the callees of one caller that are too narrow to draw.

const FLAME_ROW = 20, NARROWEST_FRAME = 3;
const flame = {
  measure: null,
  tree: null,
  zooms: [], // the lists of nodes that were zoomed to, the current one last
  colours: new Map(),
  search: searchBox("Search functions", () => searchFlame()),
  ruler: element("canvas", {}).getContext("2d"),
};
const totalOf = (nodes) => nodes.reduce((sum, node) => sum + node.total, 0);
const frames = () => [...byId("flame").children];
const frameOf = (node) => frames().find((box) => box.nodes.includes(node));

function amountText(amount) {
  const share = (100 * amount) / flame.tree.root.total || 0;
  return `${count(amount, flame.measure.unit)} (${share > 0 && share < 0.05 ? "<0.1" : share.toFixed(1)}%)`;
}

function frame(nodes, isNarrow, left, width, depth, pixels) {
  const [node] = nodes, name = nodes[1] ? `${nodes.length} narrow frames` : node.name;
  const itself = nodes[1] || !node.parent ? "" : `, itself ${count(node.own, flame.measure.unit)}`;
  const label = fittingName(name, (text) => flame.ruler.measureText(text).width < width * pixels - 6);
  const title = `${amountText(totalOf(nodes))}${itself}: ${name}`;
  const box = element("button", { className: "frame", tabIndex: -1, ariaLabel: name, title, nodes, depth }, label);
  box.classList.toggle("narrow", isNarrow);
  box.classList.toggle("found", nodes.some((each) => (isNarrow ? each.holdsFound : each.found)));
  const backgroundColor = (!isNarrow && flame.colours.get(name)) || "";
  Object.assign(box.style, { left: `min(${100 * left}%, 100% - 2px)`, width: `max(2px, ${100 * width}%)`, top: `${FLAME_ROW * depth}px`, backgroundColor });
  return box;
}

// Adds the frames of nodes that have one caller, and of all below them. `scale` is the width of one unit.
function addFrames(boxes, nodes, left, depth, scale, pixels) {
  const isWide = (node) => node.total * scale * pixels >= NARROWEST_FRAME, narrow = nodes.filter((node) => !isWide(node));
  const isAllInView = narrow.length === nodes.length && nodes === flame.zooms.at(-1);
  for (const node of isAllInView ? nodes : nodes.filter(isWide)) {
    boxes.push(frame([node], false, left, node.total * scale, depth, pixels));
    addFrames(boxes, node.children, left, depth + 1, scale, pixels);
    left += node.total * scale;
  }
  if (narrow.length && !isAllInView) boxes.push(frame(narrow, true, left, totalOf(narrow) * scale, depth, pixels));
}

function drawFlame() {
  const pixels = flame.tree && byId("flame").clientWidth;
  if (!pixels) return;
  const shown = flame.zooms.at(-1), callers = [], focused = document.activeElement.nodes?.[0];
  for (let node = shown[0].parent; node; node = node.parent) callers.unshift(node);
  const boxes = callers.map((node, depth) => frame([node], false, 0, 1, depth, pixels));
  for (const box of boxes) box.classList.add("caller");
  addFrames(boxes, shown, 0, callers.length, 1 / (totalOf(shown) || 1), pixels);
  byId("flame").style.height = `${FLAME_ROW * (1 + Math.max(...boxes.map((box) => box.depth)))}px`;
  byId("flame").replaceChildren(...boxes);
  const ownOf = (box) => (box.nodes[0].number === undefined ? 0 : box.nodes[0].own);
  const hottest = boxes.slice(callers.length).reduce((best, box) => (ownOf(box) > ownOf(best) ? box : best));
  hottest.tabIndex = 0;
  byId("frame-value").textContent = boxes[callers.length].title;
  byId("flame-back").disabled = byId("flame-all").disabled = flame.zooms.length < 2;
  const hatched = boxes.some((box) => box.classList.contains("narrow")) ? "Hatched blocks hold the frames that are too narrow to draw: click to open one." : "";
  byId("flame-note").textContent = [hatched, flame.measure.basis, ...data.flame.notes].filter(Boolean).join(" ");
  showLines(shown[1] || shown[0].number === undefined ? hottest.nodes[0] : shown[0]);
  if (focused) focusFrame(frameOf(focused) ?? hottest);
}

// One frame at a time is a stop for Tab: at first the hottest.
function focusFrame(box) {
  if (!box) return;
  for (const each of frames()) each.tabIndex = each === box ? 0 : -1;
  box.focus();
}

function zoomFlame(zooms) {
  flame.zooms = zooms;
  drawFlame();
}

function zoomTo(nodes) {
  const shown = flame.zooms.at(-1);
  if (nodes[0] === flame.tree.root) zoomFlame(flame.zooms.slice(0, 1));
  else if (nodes[0] !== shown[0] || nodes.length !== shown.length) zoomFlame([...flame.zooms, nodes]);
}

const zoomBack = () => zoomFlame(flame.zooms.slice(0, Math.max(1, flame.zooms.length - 1)));

function searchFlame() {
  const isSearching = Boolean(flame.search.value.trim());
  const { frames, sum } = searchTree(flame.tree.root, isSearching ? matcher(flame.search) : () => false);
  const found = frames ? `${frames} ${frames === 1 ? "frame" : "frames"}, with callees ${amountText(sum)}` : "No frame matches";
  byId("flame-found").value = isSearching ? found : "";
  byId("flame").classList.toggle("searching", isSearching);
  drawFlame();
}

function showLines({ name, number }) {
  const { unit, lines } = flame.measure;
  byId("lines-title").textContent = `Hottest lines of ${name}, from all its callers`;
  const rows = (lines[number] ?? []).map(([line, amount, low, high]) => element(
    "tr", {}, element("td", {}, line), numberCell(count(amount, unit), amount),
    numberCell(high === undefined ? "" : low === high ? "exact" : countRange(low, high, unit), high - low),
  ));
  fillTable(byId("line-table"), rows);
  byId("line-table").hidden = byId("lines-title").hidden = !rows.length;
}

// The zoom stays on its call path, if that has anything of the new measure.
function chooseMeasure(measure) {
  const at = flame.tree?.nodes.indexOf(flame.zooms.at(-1)[0]);
  flame.measure = measure;
  flame.tree = flameTree(measure);
  const kept = flame.tree.nodes[at];
  flame.zooms = [[flame.tree.root], ...(kept?.total ? [[kept]] : [])];
  searchFlame();
}

function moveInFlame(event) {
  const box = event.target, [node] = box.nodes, row = frames().filter((each) => each.depth === box.depth);
  const moves = {
    ArrowUp: () => frameOf(node.parent),
    ArrowDown: () => frames().find((each) => each.nodes[0].parent === node),
    ArrowLeft: () => row[row.indexOf(box) - 1],
    ArrowRight: () => row[row.indexOf(box) + 1],
  };
  if (!Object.hasOwn(moves, event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  focusFrame(moves[event.key]());
}

function setUpFlame() {
  const graph = byId("flame");
  flame.ruler.font = '12px system-ui, "Segoe UI", sans-serif';
  for (const [region, colour] of Object.entries(data.colours)) flame.colours.set(data.names[region], colour);
  byId("measure").after(flame.search);
  byId("flame-back").onclick = zoomBack;
  byId("flame-all").onclick = () => zoomTo([flame.tree.root]);
  graph.onclick = ({ target }) => target.nodes && zoomTo(target.nodes);
  graph.onkeydown = moveInFlame;
  listen(graph, "focusin pointerover", ({ target }) => target.nodes, ({ target }) => { byId("frame-value").textContent = target.title; });
  listen(window, "keydown", ({ key, target }) => key === "Escape" && target !== flame.search && graph.clientWidth, zoomBack);
  fillSelect("measure", data.flame.measures, (measure) => measure.name, chooseMeasure);
}
