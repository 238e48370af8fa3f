// Starts the views that the trace has data for.

if (data.views.length) {
  setUpTimeline();
  setUpNavigation();
}
if (data.regionTables.length) setUpRegions();
if (data.flame) setUpFlame();
document.querySelectorAll("table.activity").forEach(drawActivities);
setUpTabs();
