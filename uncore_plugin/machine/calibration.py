"""The file in which `calibrate` keeps what a host's packages can attain."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin.machine.machine import Machine

FORMAT_VERSION = 1
_MOST_BYTES = 1 << 20


@dataclass(frozen=True)
class Attained:
    """By one package, in bytes or operations a second."""

    read: float
    copy: float
    triad: float
    flops: float

    @property
    def bandwidth(self) -> float:
        return max(self.read, self.copy, self.triad)


def calibration_file(machine: Machine) -> Path:
    """Under sudo it is the caller's."""
    state = os.environ.get("XDG_STATE_HOME", "")
    home = os.path.expanduser("~" + os.environ.get("SUDO_USER", "") * (os.geteuid() == 0))
    folder = Path(state) if os.path.isabs(state) else Path(home, ".local/state")
    return folder / "uncore-trace" / f"calibration-{machine.host}.json"


def as_stored(machine: Machine, packages: Mapping[int, Attained], date: str) -> str:
    stored = {"format_version": FORMAT_VERSION, "cpu": machine.cpu.name, "date": date}
    return json.dumps({**stored, "packages": {package: asdict(each) for package, each in packages.items()}}, indent=2)


def read_calibration(machine: Machine) -> dict[int, Attained]:
    """Empty if there is none."""
    path = calibration_file(machine)
    try:
        with path.open("rb") as file:
            stored = json.loads(file.read(_MOST_BYTES))
        if stored["format_version"] > FORMAT_VERSION:
            raise _unusable(path, "it is from a later release")
        packages = {int(package): Attained(**rates) for package, rates in stored["packages"].items()}
        if not all(0 < rate < math.inf for each in packages.values() for rate in vars(each).values()):
            raise _unusable(path, "it is damaged")
        if stored["cpu"] != machine.cpu.name or packages.keys() != set(machine.topology.packages):
            raise _unusable(path, "it was made on other CPUs")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise _unusable(path, reason(error)) from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise _unusable(path, "it is damaged") from error
    return packages


def _unusable(path: Path, cause: str) -> UncoreError:
    return UncoreError(f"The calibration in {path} was not used: {cause}. Run `uncore-trace calibrate` again.")
