"""Encodings against the golden list, Intel's files and the register reference."""

import json
import re
from collections import Counter

import pytest

from events_support import INTEL_EVENTS, INTEL_FOLDERS, event, intel_config, intel_rows, paper
from support import TESTS, uncore_trace
from uncore_plugin import UncoreError
from uncore_plugin.events.names.libpfm import PfmPmu
from uncore_plugin.events.spellings.named import all_spellings

GOLDEN = json.loads((TESTS / "reference/golden-encodings.json").read_text())["events"]
REGISTERS = json.loads((TESTS / "reference/uncore-registers.json").read_text())["generations"]
CHIPS = {"hswep": "haswell-ep", "bdx": "broadwell-ep"}


@pytest.mark.parametrize("with_chip", [False, True])
@pytest.mark.parametrize("generation", CHIPS)
def test_golden_encodings(generation, with_chip):
    golden = [entry for entry in GOLDEN if entry["generation"] == generation]
    chip = ["--chip", CHIPS[generation]] if with_chip else []
    encoded = json.loads(uncore_trace("encode", "--json", *chip, *(entry["event"] for entry in golden)).stdout)
    keys = ("event", "box", "control", "filters", "counters")
    assert len(golden) > 30
    assert [[entry[key] for key in keys] for entry in encoded] == [[entry[key] for key in keys] for entry in golden]
    for ours, entry in zip(encoded, golden, strict=True):
        filter0, filter1 = (int(entry["filters"].get(name, "0"), 16) for name in ("filter0", "filter1"))
        assert ours["perf"]["config"] == ("0xff" if entry["counters"] == ["fixed"] else entry["control"])
        assert ours["perf"]["config1"] == hex(filter0 | filter1 << 32)
        assert any("corrected" in note for note in ours["notes"]) == ("libpfm_wrong" in entry["tags"])


@pytest.mark.parametrize("generation", CHIPS)
def test_boxes_match_the_register_reference(generation):
    target = paper(CHIPS[generation])
    for name, reference in REGISTERS[generation]["boxes"].items():
        box = target.chip.boxes[name]
        assert (box.instances, box.counters) == (reference["max_instances"], reference["counters"])
        assert box.constraints == {int(code, 16): tuple(on) for code, on in reference["counter_constraints"].items()}
        accepted = 0
        for bit in set(range(64)) - {22}:
            try:
                accepted |= event(f"{box.kernel_pmu}/config={1 << bit}/", CHIPS[generation]).control
            except UncoreError as error:
                assert "silently drop" in str(error)
        assert hex(accepted) == reference["event_bits_mask"], name


def with_filters(text, chip, event_dir=None):
    """The event, given a value for each filter that it asks for."""
    for _ in range(3):
        try:
            return event(text, chip, event_dir)
        except UncoreError as error:
            if not (wanted := re.search(r"Add :(\w+)=VALUE", str(error))):
                raise
            text += f":{wanted[1]}={64 if wanted[1] == 'addr_match' else 1}"
    raise AssertionError(text)


# docs/events.md lists these.
FIXED_CLOCKS = {"UNC_M_CLOCKTICKS", "UNC_U_CLOCKTICKS"}
EXCEPTIONS = {
    "haswell-ep": {*FIXED_CLOCKS, "UNC_C_LLC_LOOKUP.NID", "UNC_C_LLC_VICTIMS.NID"},
    "broadwell-ep": {"UNC_C_LLC_LOOKUP.NID", "UNC_C_LLC_VICTIMS.NID"},
    "skylake-sp": set(),
    "cascade-lake": {"UNC_C_TOR_OCCUPANCY.ALL"},
}


@pytest.mark.shared_data
@pytest.mark.parametrize("chip", EXCEPTIONS)
def test_libpfm_names_have_intels_codes(chip):
    rows, different, compared = intel_rows(chip), set(), 0
    for name in all_spellings(paper(chip)):
        intel_name = name if "well" in chip else name.replace("UNC_C_", "UNC_CHA_").replace("UNC_IO_", "UNC_IIO_")
        if intel_name in rows:
            compared += 1
            try:
                same = with_filters(name, chip).config == intel_config(chip, rows[intel_name])
            except UncoreError:
                same = False
            different |= set() if same else {name}
    assert compared > 1050
    assert different == EXCEPTIONS[chip]


@pytest.mark.shared_data
@pytest.mark.parametrize("chip", INTEL_FOLDERS)
@pytest.mark.long
def test_every_intel_event_encodes_or_is_refused_with_a_reason(chip):
    outcomes = Counter()
    for name, row in intel_rows(chip).items():
        try:
            found = with_filters(row["EventName"], chip, INTEL_EVENTS)
        except UncoreError as error:
            no_pmu = row["Unit"] in ("M2HBM", "CHACMS", "UBOX") and "Linux has no PMU" in str(error)
            assert no_pmu or ("BANDWIDTH_OUT" in name and "Linux does not offer" in str(error)), error
            outcomes["refused"] += 1
            continue
        outcomes["encoded"] += 1
        if row.get("CounterType") == "FREERUN":
            umask = 0x10 if "CLOCKTICKS" in name else 0x20 + int(name.split("PART")[1][0])
            assert (found.pmu, found.config) == (f"uncore_{row['Unit'].lower()}_free_running", umask << 8 | 0xFF)
        elif not (chip == "haswell-ep" and name in FIXED_CLOCKS):
            assert found.config == intel_config(chip, row), name
            assert found.fixed or set(map(str, found.counters)) & set(row["Counter"].split(",")), name
        if int(row.get("FILTER_VALUE", "0"), 16):
            assert found.config1 == int(row["FILTER_VALUE"], 16) << 32
    assert outcomes["encoded"] > 7 * outcomes["refused"]


def test_a_fixed_libpfm_gives_the_same_code_and_no_note(monkeypatch):
    assert "libpfm gives 0x1004" in event("UNC_M_CAS_COUNT:RD_RMM").notes[0]
    monkeypatch.setattr(PfmPmu, "codes", lambda pmu, name: [0x2004])
    found = event("UNC_M_CAS_COUNT:RD_RMM")
    assert (found.control, found.notes) == (0x2004, ())


def test_ranks_that_intel_does_not_list_are_corrected_too():
    assert event("UNC_M_WR_CAS_RANK2:BANKG3").control == 0x14BA


def test_upi_keeps_the_extension_that_libpfm_returns_apart():
    assert event("skx_unc_upi0::UNC_UPI_RXL_BASIC_HDR_MATCH:NCB_OPC_NCWR", "skylake-sp").config == 1 << 32 | 0x0E05
