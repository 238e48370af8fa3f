"""Groups with the kinds of counter and formula that LIKWID's own have."""

import json

import pytest

from events_support import INTEL_EVENTS, Tree, intel_config, intel_rows, paper
from support import uncore_trace
from uncore_plugin import UncoreError
from uncore_plugin.events.metrics.select import select_metric
from uncore_plugin.events.spellings.resolve import resolve
from uncore_plugin.events.target import Target
from uncore_plugin.machine.chips import load_chip


@pytest.fixture
def group(tmp_path):
    def write(events, metrics="", name="G.txt"):
        (tmp_path / name).write_text(f"EVENTSET\n{events}\nMETRICS\n{metrics}\n".replace(";", "\n"))
        return str(tmp_path / name)

    return write


def test_an_unknown_name_costs_only_its_own_formulas(group):
    events = "MBOX0C0 CAS_COUNT_RD;MBOX0C1 CAS_COUNT_WRR;MBOX1C1 CAS_COUNT_WRR;MBOX1C0:NEW=1 CAS_COUNT_RD"
    metrics = "First MBOX0C0;Reads MBOX0C0+MBOX1C0;Writes MBOX0C1+MBOX1C1;Unlisted MBOX0C0+MBOX4C0+FIXC1"
    selection = select_metric(paper("haswell-ep"), group(events, metrics))
    assert [metric.name for metric in selection.derived] == ["First"]
    notes = "\n".join(selection.notes)
    assert notes.count("Did you mean CAS_COUNT_WR") == 1 and "G.txt:3: " in notes
    assert "Reads, Writes, Unlisted" in notes and "-M memory" in notes


@pytest.mark.parametrize(
    ("chip", "line", "pmu", "config"),
    [  # Linux's perf tables and uncore driver
        ("zen3", "DFC3 DRAM_CHANNEL_4", "amd_df", 0x100003807),
        ("zen2", "CPMC1 L3_MISS", "amd_l3", 0x106),
        ("zen3", "CPMC1 L3_ACCESS_MISS", "amd_l3", 0x104),
        ("zen5", "CPMC0 L3_LOOKUP_STATE_ALL_TYPES", "amd_l3", 0xFF04),
        ("zen4", "UMC11C1 CAS_CMD_WR", "amd_umc", 0x20A),
        ("icelake-sp", "MDEV3C1 DDR_WRITE_BYTES", "uncore_imc_free_running", 0x21FF),
    ],
)
def test_counters_beyond_the_boxes_of_intels_files(group, chip, line, pmu, config):
    (series,) = select_metric(paper(chip), group(line)).series
    assert (series.events[0].pmu, series.events[0].config, series.scale) == (pmu, config, 1)


@pytest.mark.shared_data
@pytest.mark.parametrize("chip", ["cascade-lake", "icelake-sp", "sapphire-rapids", "emerald-rapids", "granite-rapids"])
def test_the_names_in_our_tables_have_intels_codes(chip):
    rows = {name.replace(".", "_"): row for name, row in intel_rows(chip).items()}
    prefixes = {"cha": "UNC_CHA_", "imc": "UNC_M_", "upi": "UNC_UPI_", "m2m": "UNC_", "hbm": "UNC_MCHBM_"}
    boxes = (box for box in load_chip(chip).boxes.values())
    names = [(box, name) for box in boxes for name in box.likwid_events]
    assert len(names) >= 2
    for box, name in names:
        (found,) = resolve(paper(chip, INTEL_EVENTS), f"{name}:{box.likwid}0C0").events
        assert found.config == intel_config(chip, rows[prefixes[box.name] + name.removeprefix("CBOX_")]), name


def test_amds_memory_controllers_are_numbered_within_each_package(group, tmp_path):
    tree = Tree(tmp_path, 0x11, "AuthenticAMD", 25)
    for number in range(4):
        tree.pmu(f"amd_umc_{number}", {"event": "config:0-7", "rdwrmask": "config:8-9"}, cpumask=str(number // 2))
    path = group("UMC0C0 CAS_CMD_RD;UMC1C0 CAS_CMD_RD;UMC2C0 CAS_CMD_RD", "All UMC0C0+UMC1C0+UMC2C0")
    selection = select_metric(Target(tree.machine), path)
    assert [one.events[0].instances for one in selection.series] == [(0, 2), (1, 3)]
    assert selection.derived[0].formula == "UMC0C0+UMC1C0+0"


def test_a_clock_without_a_box_number_is_not_added_up(group):
    (series,) = select_metric(paper("sapphire-rapids"), group("M2MC0 M2M_CLOCKTICKS")).series
    assert series.events[0].instances == (0,)


@pytest.mark.parametrize(
    ("chip", "name", "events", "ours"),
    [("zen4", "G.txt", "DFC0 DRAM_READS_LOCAL_CHANNEL_0", "memory"), ("skylake-sp", "L3CACHE.txt", "PMC0 X", "llc")],
)
def test_a_group_that_cannot_load_names_our_metric(group, chip, name, events, ours):
    with pytest.raises(UncoreError, match=f"-M {ours}"):
        select_metric(paper(chip), group(events, name=name))


def test_list_takes_the_chip_before_the_file(group):
    path = group("PWR0 RAPL_CORE_ENERGY;PWR1 RAPL_PKG_ENERGY", "Core [W] PWR0/time;Package [W] PWR1/time")
    (entry,) = json.loads(uncore_trace("list", "metrics", "--chip", "zen3", "--json", path).stdout)
    assert [metric["name"] for metric in entry["derived"]] == ["Package"] and "Core [W]" in entry["notes"][-1]


def test_a_formula_of_time_alone(group, tmp_path):
    (tmp_path / "m.toml").write_text('include = "memory"\n[derived.ms]\nformula = "1000 * time"')
    files = [group(f"MBOX{n}C0 CAS_COUNT_RD", "Runtime (RDTSC) [s] time", f"{n}.txt") for n in (0, 1)]
    words = "--simulate=haswell-ep", "-M", ",".join([*files, str(tmp_path / "m.toml")]), "--duration=300ms"
    uncore_trace("record", *words, "-o", tmp_path / "t")
    for done in (uncore_trace("stat", "--json", *words), uncore_trace("report", "--json", tmp_path / "t")):
        result = json.loads(done.stdout)
        values = {one["name"]: one["value"] for one in result["metrics"] if one["package"] == 0}
        assert values["Runtime (RDTSC)"] == pytest.approx(result["duration_s"], rel=0.2)
        assert values["ms"] == pytest.approx(1000 * values["Runtime (RDTSC)"]) and values["ms"] > 250
