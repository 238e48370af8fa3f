// Numbers with their units, for axes and tooltips. The prefixes follow _units.py.

const HAS_PREFIX = /^(?:[kKMGTPmun\u00b5\u03bc]i?|kilo|mega|giga|milli|micro|nano) ?(?:[Bb]ytes?|[Bb]its?|[Ff][Ll][Oo][Pp][Ss]?|[Ll][Uu][Pp][Ss]?|Hz|[Jj]oules?|[Ww]atts?|[Cc]ycles|Wh|[BJWVAT])(?![A-Za-z])/;

function quantity(value, unit, size = value) {
  if (!Number.isFinite(value)) return "no data";
  const joined = ["B", "B/s", "flop", "flop/s", "J", "W", "Hz", "s"].includes(unit);
  const least = ["J", "W", "s"].includes(unit) ? -3 : 0;
  const most = ["s", "%", "ns", "us", "ms"].includes(unit) || HAS_PREFIX.test(unit) ? 0 : 6;
  const power = size ? Math.max(least, Math.min(most, Math.floor(Math.log10(Math.abs(size) * 1.00005) / 3))) : 0;
  const prefix = ["n", "\u00b5", "m", "", "k", "M", "G", "T", "P", "E"][power + 3];
  const space = joined || !prefix || unit.startsWith("/") ? "" : " ";
  return `${+(value / 1000 ** power).toPrecision(4)} ${prefix}${space}${unit}`.trim();
}

const isWhole = (unit) => ["B", "events", "cycles", "flop"].includes(unit);

// An estimate: there is no part of an event or a byte.
function count(value, unit) {
  return quantity(isWhole(unit) ? Math.round(value) : value, unit);
}

// Three digits of the upper end, both rounded outwards.
function countRange(low, high, unit) {
  const step = Math.max(10 ** (Math.floor(Math.log10(high)) - 2), isWhole(unit) ? 1 : 0) || 1;
  const lower = quantity(Math.floor(low / step) * step, unit, high).split(" ")[0];
  return `${lower} to ${quantity(Math.ceil(high / step) * step, unit, high)}`;
}

// Only all is 100%, and only nothing is 0%.
function percent(share) {
  return share > 0 && share < 0.005 ? "<1%" : share >= 0.995 && share < 1 ? ">99%" : `${Math.round(100 * share)}%`;
}

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
}

function moment(time, step) {
  return `${time.toFixed(Math.min(12, Math.max(0, -Math.floor(Math.log10(step) + 1e-9))))} s`;
}
