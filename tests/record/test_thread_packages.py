"""A session notes where its threads ran."""

import json
import os
import re
import subprocess
import threading
from dataclasses import replace

import pytest

from support import uncore_trace
from uncore_plugin import Session
from uncore_plugin.machine.machine import discover
from uncore_plugin.machine.topology import Place, Topology
from uncore_plugin.plan import planner

CPUS = sorted(os.sched_getaffinity(0))


def noted(folder):
    text = subprocess.check_output(["otf2-print", "-Werror", "-G", folder / "traces.otf2"], text=True)
    found = re.findall(r'LOCATION_PROPERTY .*?"(.*?)".*UNCORE_TRACE::PACKAGES.*Value: "(.*)"', text)
    return {thread: json.loads(shares) for thread, shares in found}


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
def test_region_entries_are_counted_by_package_and_merged(tmp_path, monkeypatch):
    machine = discover()
    places = {cpu: Place(int(cpu == CPUS[1]), 0, cpu) for cpu in machine.topology.places}
    monkeypatch.setattr(planner, "discover", lambda: replace(machine, topology=Topology(places)))

    def wander():
        for cpu in [CPUS[0]] * 9 + [CPUS[1]]:
            os.sched_setaffinity(0, [cpu])
            with session.region("step"):
                pass

    with Session(simulate="haswell-ep", output=tmp_path / "one") as session:
        thread = threading.Thread(target=wander, name="wanderer")
        thread.start()
        thread.join()
    uncore_trace("merge", tmp_path / "one", "-o", tmp_path / "merged")
    assert noted(tmp_path / "one") == noted(tmp_path / "merged") == {"wanderer": {"0": 0.9, "1": 0.1}}
