// Sorts and searches tables.

const collator = new Intl.Collator(undefined, { numeric: true });

function compareKeys(a, b, descending) {
  if (a === null || b === null) return (a === null) - (b === null); // what is absent always comes last
  return (typeof a === "string" ? collator.compare(a, b) : a - b) * (descending ? -1 : 1);
}

// Turns headings into buttons that call `sort(column, descending)`. They stay in place, and so keep the focus.
function sortBy(heads, sort) {
  heads.forEach((head, column) => {
    head.replaceChildren(element("button", { ariaLabel: head.textContent ? null : "remark" }, head.textContent));
    head.onclick = () => {
      const descending = head.ariaSort ? head.ariaSort === "ascending" : head.classList.contains("number");
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = descending ? "descending" : "ascending";
      sort(column, descending);
    };
  });
}

function cellKey(cell) {
  if (!cell.classList.contains("number")) return cell.textContent || null;
  return cell.dataset.key === undefined ? null : Number(cell.dataset.key);
}

function makeSortable(table) {
  sortBy([...table.tHead.rows[0].cells], (column, descending) => {
    const body = table.tBodies[0], keyed = [...body.rows].map((row) => [cellKey(row.cells[column]), row]);
    keyed.sort(([a], [b]) => compareKeys(a, b, descending));
    body.replaceChildren();
    for (const [, row] of keyed) body.append(row);
  });
}

// Gives a sortable table new rows, in their own order.
function fillTable(table, rows) {
  for (const head of table.tHead.rows[0].cells) head.ariaSort = null;
  table.tBodies[0].replaceChildren(...rows);
}

function makeSearchable(table) {
  const count = element("output", { className: "hint" }), rows = [...table.tBodies[0].rows];
  const words = (row) => [...row.cells].filter((cell) => !cell.classList.contains("number")).map((cell) => cell.textContent);
  const box = searchBox("Search rows", () => {
    const matches = matcher(box);
    for (const row of rows) row.hidden = !matches(words(row).join(" "));
    count.value = box.value ? `${rows.filter((row) => !row.hidden).length} of ${rows.length}` : "";
  });
  table.closest("section").querySelector(".bar").append(box, count);
}

document.querySelectorAll("table.sortable").forEach(makeSortable);
document.querySelectorAll(".long > table.sortable").forEach(makeSearchable);
