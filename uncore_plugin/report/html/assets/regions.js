// The table of regions: sorts it, searches it, and marks a row's calls in the timeline.

const ROWS_AT_FIRST = 300;
const MEANINGS = {
  estimate: "What it moved itself",
  bounds: "Where the truth lies, as far as the data tells",
  rate: "Its inclusive estimate over the time in which any thread was in it",
  "of limit": "Its inclusive rate as a share of the bandwidth limits of all packages together",
  exclusive: "Booked while the region was innermost",
  "of total": "Its own part of the total",
  inclusive: "Booked while the region was open at all",
  "while active": "The counter's whole rate while any thread was in the region",
  shared: "The part of its time in which other threads were in other regions",
  coverage: "The part of its time that the samples span",
};
const ranking = { table: null, rows: [], columns: [], sort: null, chosen: null, search: searchBox("Search names", () => showRows()) };
const regionBody = () => byId("region-table").tBodies[0];

// `row` is {name, region, breakdown}, or null for none.
function showChosen(row) {
  ranking.chosen = row;
  byId("chosen").hidden = !row;
  byId("chosen-name").textContent = row?.name ?? "";
  byId("copy").textContent = "Copy name";
  showByRank(row);
}

const isChosen = (row) => ranking.chosen?.name === row.name && ranking.chosen.breakdown === row.breakdown;

function chooseRow(row) {
  const top = () => regionBody().getBoundingClientRect().top, before = top();
  showChosen(isChosen(row) ? null : row);
  markRegion(ranking.chosen?.region ?? -1);
  scrollBy(0, top() - before); // the timeline above gains or loses a line, and the row must stay under the pointer
}

// A region can also be marked in the timeline, whose calls are those of the first breakdown.
function followMark() {
  if (!ranking.table) return;
  const { region } = marked;
  if (region !== (ranking.chosen?.region ?? -1)) showChosen(region < 0 ? null : { name: data.names[region], region, breakdown: 0 });
  for (const node of regionBody().rows) node.ariaSelected = isChosen(node.row) || (region >= 0 && node.row.region === region);
}

// The number of the first table that has the row, or -1. `heading` says what kind of row it is, if that is known.
function tableWith(name, heading) {
  return data.regionTables.findIndex((table) => (heading ?? table.headers[0]) === table.headers[0] && table.rows.some(([at]) => data.names[at] === name));
}

// Chooses a row from elsewhere on the page.
function revealRow(name, heading) {
  const number = tableWith(name, heading);
  if (number < 0) return;
  ranking.search.value = "";
  byId("ranking").selectedIndex = number;
  showRanking(data.regionTables[number]);
  showChosen(ranking.rows.find((row) => row.name === name));
  markRegion(ranking.chosen.region);
}

// One row at a time is a stop for Tab. The arrow keys go to the others.
function focusRow(node) {
  if (!node) return;
  regionBody().querySelector("[tabindex='0']").tabIndex = -1;
  node.tabIndex = 0;
  node.focus();
}

function rowNode(row, at) {
  const cells = ranking.columns.map(({ index, name, className }) => {
    const cell = element("td", { className }, row.cells[index]);
    if (index === 0) {
      cell.prepend(swatch(row.region < 0 ? "none" : regionColour(row.region)));
      cell.title = row.name;
    } else if (row.cells[index] === "short") {
      cell.title = "Its calls are short beside the sampling interval";
    } else if (name === "of total") {
      showShare(cell, row.keys[index] ?? 0);
    }
    return cell;
  });
  return element("tr", { row, tabIndex: at ? -1 : 0 }, ...cells);
}

function showRows(most = ROWS_AT_FIRST) {
  const { table, sort, search } = ranking, matches = matcher(search);
  const { index } = ranking.columns.find((column) => column.name === sort.name);
  const found = ranking.rows.filter((row) => matches(row.name));
  found.sort((a, b) => compareKeys(a.keys[index], b.keys[index], sort.descending));
  regionBody().replaceChildren();
  found.slice(0, most).forEach((row, at) => regionBody().append(rowNode(row, at)));
  byId("all-rows").hidden = found.length <= most;
  byId("all-rows").textContent = `Show all ${found.length.toLocaleString("en")} rows`;
  const count = search.value ? `${found.length} of ${ranking.rows.length} rows match.` : "";
  const cut = table.whole ? "" : `This table has its ${table.rows.length} largest rows. The table by time has every name, and a page made with --series has more of this one.`;
  byId("region-note").textContent = [count, table.footnote && `${table.footnote}.`, cut].filter(Boolean).join(" ");
  followMark();
}

function showRanking(table) {
  const rows = table.rows.map(([at, region, cells, keys]) => {
    const name = data.names[at];
    return { name, region, breakdown: table.breakdown, cells: [name, ...cells], keys: [name, ...keys] };
  });
  const all = table.headers.map((header, index) => ({ index, name: header.replace(">", ""), className: header.startsWith(">") ? "number" : "" }));
  const columns = all.filter(({ index }) => rows.some((row) => row.cells[index]));
  if (!columns.some(({ name }) => name === ranking.sort?.name)) ranking.sort = { name: all[2].name, descending: true };
  Object.assign(ranking, { table, rows, columns });
  byId("basis").textContent = table.basis;
  byId("marking-help").hidden = rows.every((row) => row.region < 0);
  const heads = columns.map(({ name, className }) => {
    const ariaSort = name !== ranking.sort.name ? null : ranking.sort.descending ? "descending" : "ascending";
    return element("th", { className, ariaSort, title: MEANINGS[name] ?? "" }, name);
  });
  sortBy(heads, (column, descending) => {
    ranking.sort = { name: columns[column].name, descending };
    showRows();
  });
  byId("region-table").tHead.replaceChildren(element("tr", {}, ...heads));
  showRows();
}

async function copyName() {
  getSelection().selectAllChildren(byId("chosen-name"));
  try {
    await navigator.clipboard.writeText(ranking.chosen.name);
    byId("copy").textContent = "Copied";
  } catch {
    byId("copy").textContent = "Selected: press Ctrl+C";
  }
}

function setUpRegions() {
  byId("ranking").after(ranking.search);
  byId("copy").onclick = copyName;
  byId("all-rows").onclick = () => {
    showRows(Infinity);
    focusRow(regionBody().rows[ROWS_AT_FIRST]);
  };
  regionBody().onclick = (event) => {
    const node = event.target.closest("tr");
    focusRow(node);
    if (node) chooseRow(node.row);
  };
  regionBody().onkeydown = (event) => {
    const node = event.target, { firstChild, lastChild } = regionBody();
    const moves = { ArrowUp: node.previousSibling, ArrowDown: node.nextSibling, Home: firstChild, End: lastChild };
    if (event.key === "Enter" || event.key === " ") chooseRow(node.row);
    else if (Object.hasOwn(moves, event.key)) focusRow(moves[event.key]);
    else return;
    event.preventDefault();
  };
  fillSelect("ranking", data.regionTables, (table) => table.title, showRanking);
}
