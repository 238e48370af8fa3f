"""Mixes of calls, short labels, and our sentences as HTML."""

import numpy as np
from pytest import approx

from uncore_plugin.report.activity import Calls
from uncore_plugin.report.html.markup import prose, sort_key
from uncore_plugin.report.labels import distinct_labels
from uncore_plugin.report.tables import Table
from uncore_plugin.report.tracks import OTHERS, track_of


def test_a_mix_keeps_all_calls_and_all_time_and_a_long_call_stays_itself():
    """Each second for 1,000 s, region n of 6 takes n + 1 hundredths. Region 6 then takes 500 s."""
    region = np.append(np.tile(np.arange(6, dtype=np.int32), 1000), np.int32(6))
    start = np.append(np.repeat(np.arange(1000.0), 6) + region[:-1] / 10, 1000)
    end = start + np.append((region[:-1] + 1) / 100, 500)
    found = track_of("", Calls(region, start, end, np.zeros(len(region), np.int32)), 1500, 75, 1).entries
    seconds = found.share * (found.end - found.start)
    by_region = {each: seconds[found.region == each].sum() for each in found.region.tolist()}
    assert by_region == approx({6: 500, 5: 60, 4: 50, 3: 40, 2: 30, OTHERS: 30})
    assert len(seconds) <= 75 and found.calls.sum() == 6001 and found.region[~found.is_mixed].tolist() == [6]
    assert found.offset[:5] == approx([0, 0.03, 0.06, 0.1, 0.15], rel=0.01)


def test_short_labels_differ_where_the_names_do():
    names = ["solver::detail::sweep_x", "solver::detail::sweep_y", "solver::other(int, int)", "short"]
    assert distinct_labels(names, 12) == ["solv…sweep_x", "solv…sweep_y", "solver::oth…", "short"]
    assert len(set(distinct_labels([f"{'a' * 40}{n}{'b' * 40}" for n in range(9)], 12))) == 9


def test_backticks_become_code_but_not_in_a_users_name():
    assert prose("`<a>` waits: see `--by rank`.", "`<a>`") == "`&lt;a&gt;` waits: see <code>--by rank</code>."


def test_cells_without_keys_sort_by_what_they_show():
    cells = ["1.5 to 2.0 GB", "100 to 900 kB", "exact", "36.00 GB/s (90%)", "-"]
    table = Table("", (">",), [(cell,) for cell in cells])
    assert [sort_key(table, row, 0) for row in range(5)] == [5e8, 8e5, 0, 36e9, None]
