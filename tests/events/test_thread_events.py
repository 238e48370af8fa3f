"""The table of the cores' memory events. test_emulated_counts.py opens and counts them."""

from uncore_plugin.machine.tables import read_table


def test_every_listed_chip_has_reads_and_says_what_they_leave_out():
    entries = read_table("thread_events")["entry"]
    assert all(entry["read"] and entry["leaves_out"] for entry in entries)
    covered = {name for entry in entries for name in (*entry.get("chips", ()), entry.get("vendor"))}
    lacking = {name for name, model in read_table("models").items() if not {name, model["vendor"]} & covered}
    assert lacking == {"kunpeng920"}, "its cores are no Neoverse, and have no documented event"
