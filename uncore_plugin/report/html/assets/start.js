// Shows the views that the trace has data for.

const TALLEST_FIRST_SECTION = 1200;

byId("timeline").hidden = !data.views.length;
byId("regions").hidden = !data.regionTables.length;
byId("stacks").hidden = !data.flame;
if (data.views.length) {
  setUpTimeline();
  setUpNavigation();
}
if (data.regionTables.length) setUpRegions();
if (data.flame) setUpFlame();
if (byId("timeline").offsetHeight > TALLEST_FIRST_SECTION) byId("timeline").before(byId("regions")); // or nobody would find it
