// The flame graph's tree of calls, its search and its labels. A node is {name, own, total, parent, children}, and
// `number`, which is its function's place in the data.

// The root is "all". What no call path has is a child of it, so that it is the measure's whole total.
function flameTree(measure) {
  const { functions, names, parents } = data.flame, root = { name: "all", own: 0, total: 0, parent: null, children: [] };
  const nodes = names.map((number, at) => ({ name: functions[number], number, own: measure.own[at], total: 0, children: [] }));
  nodes.forEach((node, at) => { node.parent = nodes[parents[at]] ?? root; });
  nodes.push({ name: "(unattributed)", own: Math.max(0, measure.rest), total: 0, parent: root, children: [] });
  for (const node of [...nodes].reverse()) {
    node.total += node.own;
    node.parent.total += node.total;
    if (node.total > 0) node.parent.children.push(node);
  }
  for (const node of [root, ...nodes]) node.children.sort((a, b) => b.total - a.total);
  return { root, nodes };
}

// Sets each node's `found`, and `holdsFound` if it or anything below it is. The sum counts nested matches once.
function searchTree(node, matches) {
  node.found = Boolean(node.parent) && matches(node.name);
  const below = node.children.map((child) => searchTree(child, matches));
  const frames = below.reduce((sum, each) => sum + each.frames, Number(node.found));
  node.holdsFound = frames > 0;
  return { frames, sum: node.found ? node.total : below.reduce((sum, each) => sum + each.sum, 0) };
}

// The longest form of a name that `fits`. C++ names lose their parameters, their template arguments and then their
// scopes, as their end tells most. What is still too long is cut, unless too little would be left.
function fittingName(name, fits) {
  let plain = name.replace(/(?<=[\w>])\(.*\)( const)?$/, "");
  const forms = [name, plain];
  for (let before; before !== plain; ) plain = (before = plain).replace(/(?<=\w)<[^<>]*>/g, "");
  const scopes = plain.split("::");
  forms.push(...scopes.map((_, first) => scopes.slice(first).join("::")));
  const whole = forms.find(fits), last = forms.at(-1);
  if (whole !== undefined) return whole;
  for (let length = Math.min(last.length - 1, 200); length >= 5; length--) {
    const cut = `${last.slice(0, Math.ceil(length / 2))}\u2026${last.slice(-Math.floor(length / 2))}`;
    if (fits(cut)) return cut;
  }
  return "";
}
