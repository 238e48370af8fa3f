import json
import re
from pathlib import Path

import pytest

from events_support import INTEL_EVENTS, ice_lake
from support import TESTS, uncore_trace
from uncore_plugin import UncoreError, UsageError
from uncore_plugin.events.metrics.formula import parse_formula
from uncore_plugin.events.select import select
from uncore_plugin.machine.machine import discover, simulate

TOML, GROUP = (Path(__file__).with_name(name) for name in ("reads.toml", "READS.txt"))
SERIES = '[series.a]\nevents = "uncore_imc/event=4/"\n'


@pytest.fixture
def load(tmp_path):
    def run(content, name="m.toml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return select(simulate(discover(), "haswell-ep"), [], [str(tmp_path / name)])

    return run


def test_the_formulas_travel_in_the_trace(tmp_path):
    (tmp_path / "my, metric.toml").write_text(TOML.read_text())
    uncore_trace("record", "--simulate=haswell-ep", "-M", "my, metric.toml", "--duration=50ms", "-o", "t", cwd=tmp_path)
    (tmp_path / "my, metric.toml").unlink()
    report = json.loads(uncore_trace("report", "--json", tmp_path / "t").stdout)
    series = {one["name"]: one for one in report["series"] if one["package"] == 1}
    metrics = {one["name"]: one["value"] for one in report["metrics"] if one["package"] == 1}
    assert series["reads"]["unit"] == "B" and series["reads"]["total"] % 64 == 0
    assert metrics == pytest.approx(
        {
            "read_bandwidth": series["reads"]["mean_rate"],
            "underfill_ratio": series["underfills"]["total"] / series["reads"]["total"],
        }
    )


def test_the_manuals_example_is_the_tested_one():
    assert TOML.read_text() in (TESTS.parent / "docs/metrics.md").read_text()


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "latin-1": lambda text: f"# Größe\n{text}".encode("latin-1"),
    "spaces": lambda text: "".join(f" \t{line}  \n\n" for line in text.splitlines()).encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "in a fence": lambda text: f"```toml\n{text}```\n".encode(),
    "emoji": lambda text: text.replace("DRAM", "\U0001f469\u200d\U0001f4bb").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "keys in another case": lambda text: re.sub(
        r"(?m)^\[?(\w+(?= =|\.)|EVENTSET|METRICS|MBOX.*)", lambda key: key[0].swapcase(), text
    ).encode(),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("sample", [TOML, GROUP], ids=["toml", "likwid"])
def test_a_file_as_people_save_it(load, sample, way):
    assert load(SAVED[way](sample.read_text()), sample.name) == load(sample.read_text(), sample.name)


@pytest.mark.parametrize("quotes", ['"', "'", '"""', "'''"])
def test_dots_and_brackets_in_text_are_no_keys(load, quotes):
    text = "[{." * 50
    assert load(f"{SERIES}description = {quotes}{text}{quotes} # {text}").series[0].description == text


def test_a_scale_is_never_applied_twice(load):
    alias = '[series.a]\nevents = "uncore_imc/cas_count_read/"\n'
    for more in ("", 'scale = 64\nunit = "B"'):
        assert [(one.unit, one.scale) for one in load(alias + more).series] == [("B", 64)]
    for more in ("scale = 1e-6", 'unit = "MiB"'):
        with pytest.raises(UsageError, match=r"m.toml:1: .*already comes out in B"):
            load(alias + more)


def test_chips_and_includes(load):
    selection = load(
        """
        include = "memory"
        [series.a]
        events."skylake-sp, icelake-sp" = "uncore_cha/event=1/"
        events.other = ["uncore_ha/event=1/", "uncore_ha/event=2/"]
        scale = "64/9"
        [series.b]
        events.zen4 = "amd_umc/event=1/"
        [series.c]
        events = "power/energy-pkg/"
        optional = true
        [derived.kept]
        formula = "A / Memory_Read_Bytes"
        [derived.dropped]
        formula = "a / b + c"
        """
    )
    assert [(one.name, len(one.events), str(one.scale)) for one in selection.series[2:]] == [("a", 2, "64/9")]
    assert (selection.derived[-1].name, selection.derived[-1].formula) == ("kept", "a / memory_read_bytes")
    assert "c is left out" in selection.notes[0]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("format = 2\nnew = 1\n" + SERIES, 1, "reads format 1"),
        ("", 1, "defines no series"),
        (SERIES + "unit = B", 3, "not valid TOML"),
        (SERIES + "unit = “B”", 3, "not valid TOML"),
        (SERIES + "scael = 2", 3, "Did you mean scale"),
        (SERIES + "scale = 0", 3, "positive"),
        (SERIES + "scale = nan", 3, "positive"),
        (SERIES + 'scale = "1/0"', 3, "positive"),
        (SERIES + 'scale = "1e999999999"', 3, "positive"),
        (SERIES + "scale.zen4 = 2", 3, "no scale for this chip"),
        (SERIES + "scale.haswel = 2", 3, "unknown chip"),
        (SERIES + 'mean = "maybe"', 3, "true or false"),
        (SERIES + '\n[series.b]\nunit = "B"\nevents = "UNC_M_CAS_CONT.RD"', 6, "Did you mean UNC_M_CAS_COUNT.RD"),
        (SERIES + "[series.b]\nevents = []", 4, "empty"),
        (SERIES + "[series.b]\nevents = 4", 4, "text in quotes"),
        (SERIES + '[series.b]\nevents = "page-faults,uncore_imc/event=4/"', 4, "mixes"),
        (SERIES + '[series.b]\nevents = "imc/cas_count_read/,imc/event=4/"', 4, "differ in unit"),
        (SERIES + '[series."b c"]\nevents = "page-faults"', 3, "letters, digits"),
        (SERIES + '[series.time]\nevents = "page-faults"', 3, "taken"),
        (SERIES + '[derived.d]\nunit = "B"', 3, "no key formula"),
        (SERIES + '[derived.d]\nunit = "B"\nformula = "b / time"', 5, "b is not a series"),
        (SERIES + "[derived.d]\nformula = \"__import__('os').getpid()\"", 4, "cannot read the formula"),
        (SERIES + '[derived]\nc.formula = "a"\nd.formula = "a +"', 5, "cannot read the formula"),
        ('include = "memroy"', 1, "Did you mean memory"),
        ("a = " + "[" * 5000, 1, "nested deeper"),
        (SERIES + "a." * 20_000 + "a = 1", 3, "dotted parts"),
        (SERIES + "\"=\" . ',' . " * 5000 + "a = 1", 3, "dotted parts"),
        (SERIES + "[" + "a." * 20_000 + "a]", 3, "dotted parts"),
        (SERIES + "[[" + "a." * 20_000 + "a]]", 3, "dotted parts"),
        (SERIES + 'x = { y = """a"""", ' + "a." * 20_000 + "a = 2 }", 3, "dotted parts"),
        (SERIES + "scale = " + "{a.a.a.a.a=" * 300 + "1" + "}" * 300, 3, "nested deeper"),
        ("".join(f"k{n}.a.a.a.a.a = 1\n" for n in range(20_000)), 10_001, "more tables"),
        ("format = 0x" + "f" * 5000, 1, "longer than the limit"),
        ("a = " + '\\"""' * 100_000, 1, "not valid TOML"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_errors_give_file_and_line(load, text, line, words):
    with pytest.raises(UsageError, match=rf"m\.toml:{line}: .*{words}"):
        load(text)


@pytest.mark.parametrize(
    ("content", "words"), [(b"#" * (2**20 + 1), "limit of 1 MiB"), (b"\0\1", "not text")], ids=["big", "binary"]
)
def test_files_that_cannot_be_metrics(load, content, words):
    with pytest.raises(UsageError, match=words):
        load(content)


def test_a_likwid_group(load):
    """The simulator has channels 0, 1, 4 and 5."""
    selection = load(GROUP.read_text(), GROUP.name)
    first, second, lookups = selection.series
    assert [(one.events[0].instances, one.events[0].control) for one in (first, second)] == [
        ((0,), 0x304),
        ((1,), 0x304),
    ]
    assert lookups.events[0].filters == {"filter0": 1 << 17}
    bandwidth, invalid = selection.derived
    assert (bandwidth.name, bandwidth.unit, invalid.name) == ("Read bandwidth", "MBytes/s", "Invalid lookups")
    assert bandwidth.inputs == {"MBOX0C0": first.name, "MBOX1C0": second.name}
    assert parse_formula(bandwidth.formula).evaluate({"MBOX0C0": 1e6, "MBOX1C0": 3e6, "time": 2}) == pytest.approx(128)
    notes = "\n".join(selection.notes)
    for named in ("INSTR_RETIRED_ANY", "MBOX2C0", "Reads per instruction", "Share of channel 2", "uncore_imc_4"):
        assert named in notes


@pytest.mark.parametrize(
    ("line", "label", "value"),
    [
        ("Sum [B] 64 * ( MBOX0C0 + mbox0c0 )", "Sum", 256),
        ("Channel 0 - reads MBOX0C0", "Channel 0 - reads", 2),
        ("Channel 0 MBOX0C0 - 1  # a comment", "Channel 0", 1),
        ("Negative [B] -MBOX0C0", "Negative", -2),
        ("Long reads (all) max(MBOX0C0, 3)", "Long reads (all)", 3),
    ],
)
def test_where_a_label_ends(load, line, label, value):
    (derived,) = load(f"EVENTSET\nMBOX0C0 CAS_COUNT_RD\nMETRICS\n{line}\n", "g.txt").derived
    assert (derived.name, parse_formula(derived.formula).evaluate({"MBOX0C0": 2})) == (label, value)


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("MBOX1C0 CAS_COUNT_RD", "MBOX0C0 CAS_COUNT_WR", 6, "used twice"),
        ("MBOX1C0 CAS_COUNT_RD", "MBOX1C0", 6, "expected a counter and an event"),
        ("MBOX1C0 CAS_COUNT_RD", "MBOX1CO CAS_COUNT_RD", 6, "expected a counter and an event"),
        ("*64.0/time", "*64.0/tiem", 12, "Did you mean time"),
        ("*64.0/time", "*64,0/time", 12, "cannot read the formula"),
        ("EVENTSET", "EVENTS", 1, "needs a line EVENTSET"),
    ],
)
def test_errors_in_a_group_give_file_and_line(load, old, new, line, words):
    with pytest.raises(UsageError, match=rf"g\.txt:{line}: .*{words}"):
        load(GROUP.read_text().replace(old, new), "g.txt")


def test_a_group_without_uncore_events_is_refused(load):
    with pytest.raises(UncoreError, match="no uncore events"):
        load("EVENTSET\nPMC0 L1D_REPLACEMENT\n", "L2")


@pytest.mark.shared_data
def test_likwids_eight_ice_lake_channels_are_the_ones_that_exist(tmp_path):
    (tmp_path / "g.txt").write_text("EVENTSET\n" + "".join(f"MBOX{n}C0 CAS_COUNT_RD\n" for n in range(8)))
    selection = select(ice_lake(tmp_path).machine, [], [str(tmp_path / "g.txt")], event_dir=INTEL_EVENTS)
    assert [one.events[0].instances[0] for one in selection.series] == [n for n in range(12) if n % 3 != 2]
    assert selection.notes == ()
