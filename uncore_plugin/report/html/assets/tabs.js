// Shows one tab at a time. The address names it, so Back and bookmarks work.

const TALLEST_FIRST_SECTION = 1200;

// A chart can be drawn only while it is shown, as it needs its width.
function drawCharts() {
  draw();
  drawFlame();
}

function showTab(hash) {
  const tabs = [...document.querySelectorAll(".tab")], shown = tabs.find((tab) => `#${tab.dataset.tab}` === hash) ?? tabs[0];
  for (const tab of tabs) tab.hidden = tab !== shown;
  for (const link of document.querySelectorAll("#tabs a:not(#warning-count)")) {
    link.ariaCurrent = link.hash === `#${shown.dataset.tab}` ? "page" : null;
  }
  byId("tip").hidden = true;
  drawCharts();
  if (byId("timeline")?.offsetHeight > TALLEST_FIRST_SECTION && byId("timeline").nextElementSibling === byId("regions") && ranking.table) {
    byId("timeline").before(byId("regions")); // or nobody would find it
  }
}

// The summary's rows and findings lead to their row in the table of all, with its calls marked.
function linkToRows() {
  const link = (anchor, name, heading) => anchor.addEventListener("click", () => {
    revealRow(name, heading);
    if (heading) byId("regions").scrollIntoView({ block: "nearest" });
  });
  for (const table of document.querySelectorAll("table.top-rows")) {
    const heading = table.tHead.rows[0].cells[0].textContent;
    for (const { cells: [cell] } of table.tBodies[0].rows) {
      const name = cell.textContent;
      if (tableWith(name, heading) < 0) continue;
      cell.replaceChildren(element("a", { href: "#Timeline", onclick: () => showTab("#Timeline") }, name));
      link(cell.firstChild, name, heading);
    }
  }
  for (const anchor of document.querySelectorAll(".findings a[data-name]")) link(anchor, anchor.dataset.name);
}

function setUpTabs() {
  for (const link of document.querySelectorAll("a[href^='#']")) link.onclick = () => showTab(link.hash);
  byId("warning-count").addEventListener("click", () => document.querySelector(".warnings").scrollIntoView({ block: "center" }));
  linkToRows();
  onhashchange = () => showTab(location.hash);
  onresize = drawCharts;
  showTab(location.hash);
}
