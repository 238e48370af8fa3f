// A chosen row's figures by rank, and the bars of the ranks' activities.

const ACTIVITY_COLOURS = { compute: "#1a9e6e", "I/O": "#7c5ce0", MPI: "#e8710a", "waiting for threads": "#d93a3a", "off the CPU": "#97a3b3" };

// One object for each rank, with the figures by their names.
function figuresByRank(found, at) {
  const { values, figures, ranks } = unpacked(found, Float32Array, "values");
  return ranks.map((rank, number) => {
    const first = (at * ranks.length + number) * figures.length;
    return { rank, ...Object.fromEntries(figures.map((name, place) => [name, values[first + place]])) };
  });
}

// Those that say something, as [heading, cell of a rank].
function rankColumns({ series, unit, clock }, ranks) {
  const figure = (name, unit) => {
    const most = Math.max(...ranks.map((each) => each[name] || 0));
    return (each) => {
      const cell = numberCell(Number.isNaN(each[name]) ? "not counted" : count(each[name], unit), each[name]);
      showShare(cell, each[name] / most || 0);
      return cell;
    };
  };
  const differs = (first, second) => ranks.some((each) => Math.abs(each[first] - each[second]) > 1e-5 * each[second]);
  const bounds = ({ low, high }) => numberCell(high > 0 ? (low === high ? "exact" : countRange(low, high, unit)) : "", high - low);
  return [
    ranks.some((each) => each.calls) && ["calls", ({ calls }) => numberCell(calls < 2 ** 24 ? calls.toLocaleString("en") : quantity(calls, ""), calls)],
    series && ["estimate", figure("estimate", unit)],
    ranks.some((each) => each.high) && ["bounds", bounds],
    differs("estimate", "inclusive") && ["inclusive", figure("inclusive", unit)],
    [`${clock} time`, figure("time", "s")],
    differs("time", "inclusive time") && ["inclusive time", figure("inclusive time", "s")],
  ].filter(Boolean);
}

function showByRank(row) {
  const found = data.ranks[row?.breakdown], table = byId("rank-table");
  const at = found?.rows.indexOf(row.name), isShown = Boolean(found) && (at >= 0 || !found.whole);
  byId("by-rank").hidden = !isShown;
  if (!isShown) return;
  byId("by-rank-title").textContent = `${shortened(row.name)} by ${found.dimension}`;
  byId("by-rank-note").textContent = `The page does not have this row by ${found.dimension}. See report --by ${found.by}.`;
  table.hidden = at < 0;
  if (at < 0) return;
  const ranks = figuresByRank(found, at), columns = rankColumns(found, ranks);
  const lacksBounds = ranks.some((each) => each.estimate && Number.isNaN(each.high)) ? ` The page has no bounds for them. Those of a fit are in report --by ${found.by}.` : "";
  byId("by-rank-note").textContent = found.series && `The estimates are of ${found.series}.${lacksBounds}`;
  const process = `${found.ranks[0].split(": ")[0]}: `, prefix = found.ranks.every((name) => name.startsWith(process)) ? process.length : 0;
  const heads = columns.map(([heading]) => element("th", { className: "number" }, heading));
  table.tHead.replaceChildren(element("tr", {}, element("th", {}, found.dimension), ...heads));
  fillTable(table, ranks.map((each) => element("tr", {}, element("td", {}, each.rank.slice(prefix)), ...columns.map(([, cell]) => cell(each)))));
  makeSortable(table);
}

// Ends each row with a bar of its activities. All bars share one scale.
function drawActivities(table) {
  const heads = [...table.tHead.rows[0].cells].slice(1), rows = [...table.tBodies[0].rows];
  const colours = heads.map((head) => ACTIVITY_COLOURS[head.textContent]);
  const seconds = rows.map((row) => [...row.cells].slice(1).map(cellKey));
  const most = Math.max(...seconds.map((own) => own.reduce((sum, each) => sum + each, 0)));
  heads.forEach((head, column) => head.prepend(swatch(colours[column])));
  table.tHead.rows[0].append(element("td", {}));
  rows.forEach((row, at) => {
    const parts = seconds[at].map((own, column) => {
      const part = swatch(colours[column], "");
      part.style.width = `${(100 * own) / most}%`;
      return part;
    });
    row.append(element("td", { className: "bars" }, element("div", { className: "stack" }, ...parts)));
  });
}
