// Unpacks what the page carries.

const data = JSON.parse(byId("data").textContent);
const regionColour = (region) => data.colours[region] ?? data.otherColour;
const regionName = (region) => data.names[region] ?? "other regions";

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

// Reads what `varints` in packing.py has written. Bit operators would cut the numbers to 32 bits.
function unpackVarints(text) {
  const numbers = [];
  let value = 0, factor = 1;
  for (const byte of unpack(text, Uint8Array)) {
    value += (byte & 127) * factor;
    factor *= 128;
    if (byte > 127) continue;
    numbers.push(value % 2 ? -(value + 1) / 2 : value / 2);
    [value, factor] = [0, 1];
  }
  return numbers;
}

// A track's `levels` hold, for each depth, blocks in order of time. A block is one call, {start, end, region}, or a
// mix of short calls, {start, end, parts}. A part is {region, share, calls}.
function trackOf(track) {
  if (track.levels) return track;
  const [gap, length, region, share, calls] = ["gap", "length", "region", "share", "calls"].map((name) => unpackVarints(track[name]));
  let i = 0, mixed = 0, clock = 0;
  track.levels = track.sizes.map((size) => {
    const blocks = [];
    for (const last = i + size; i < last; i++) {
      const start = data.span[0] + (clock += gap[i]) / 1e9, end = data.span[0] + (clock += length[i]) / 1e9;
      if (!share[i]) {
        blocks.push({ start, end, region: region[i] });
        continue;
      }
      if (!blocks.at(-1)?.parts || blocks.at(-1).start !== start) blocks.push({ start, end, parts: [] });
      blocks.at(-1).parts.push({ region: region[i], share: (share[i] - 1) / 1000, calls: calls[mixed++] });
    }
    return blocks;
  });
  return track;
}

// The length of the ticks that `stretchesOf` is rounded outwards to.
function stretchTick(region, hosts) {
  const own = data.presences.filter((each) => hosts.includes(each.host) && unpacked(each, Int32Array, "regions").regions.includes(region));
  return Math.max(0, ...own.map((each) => (data.span[1] - data.span[0]) / each.ticks));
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

// The index of the first item whose key is greater than `value`.
function after(sorted, value, keyOf = (item) => item) {
  let low = 0, high = sorted.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (keyOf(sorted[middle]) <= value) low = middle + 1; else high = middle;
  }
  return low;
}
