// Unpacks what the page carries.

const data = JSON.parse(byId("data").textContent);
const regionColour = (region) => data.colours[region] ?? data.otherColour;

function unpack(text, Type) {
  const characters = atob(text), bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return new Type(bytes.buffer);
}

// Replaces the named fields of `packed` by their arrays, the first time that they are wanted.
function unpacked(packed, Type, ...names) {
  for (const name of names) if (typeof packed[name] === "string") packed[name] = unpack(packed[name], Type);
  return packed;
}

// Step `i` lasts from `edges[i]` to `edges[i + 1]`. NaN is a gap.
function curveOf(line, index) {
  const { label, axis, mean, low = mean, high = mean } = unpacked(line, Float32Array, "mean", "low", "high");
  const edges = unpacked(data.axes, Float64Array, axis)[axis];
  return { label, colour: data.lineColours[index % data.lineColours.length], edges, mean, low, high };
}

function trackOf(track) {
  return unpacked(unpacked(track, Float64Array, "start", "end"), Int32Array, "region", "depth", "calls");
}

// The stretches of time in which any thread on these hosts was in the region.
function stretchesOf(region, hosts) {
  const found = [];
  for (const presence of data.presences.filter((each) => hosts.includes(each.host))) {
    const { regions, offsets, start, end, ticks } = unpacked(presence, Int32Array, "regions", "offsets", "start", "end");
    const at = regions.indexOf(region), time = (tick) => data.span[0] + (tick / ticks) * (data.span[1] - data.span[0]);
    if (at >= 0) for (let i = offsets[at]; i < (offsets[at + 1] ?? start.length); i++) found.push([time(start[i]), time(end[i])]);
  }
  return found.sort((a, b) => a[0] - b[0]);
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
