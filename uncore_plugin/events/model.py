"""What a request means, once every spelling and metric is resolved. Planning starts from here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from fractions import Fraction


class Scope(Enum):
    PACKAGE = "package"
    """Counted by hardware that CPUs share: uncore boxes and power."""
    CPU = "cpu"
    """Counted on every CPU, or for one task: software events and `msr`."""
    CORE = "core"
    """A core PMU's event. It follows the command, where there is one."""


@dataclass(frozen=True)
class Event:
    name: str
    """As typed, for messages."""
    scope: Scope
    pmu: str
    """A PMU family, such as `uncore_imc`, `power`, `msr` or `software`."""
    instances: tuple[int, ...] | None = None
    """The boxes that the spelling names. None is all that the machine has."""

    # The perf route.
    perf_type: int | None = None
    """For the kernel's built-in types. None takes each PMU's own from sysfs."""
    config: int = 0
    config1: int = 0
    config2: int = 0
    exclude_user: bool = False
    exclude_kernel: bool = False
    perf_refusal: str | None = None
    """Why Linux would count something else, as a sentence."""

    # The direct route, and counter assignment on both.
    box: str | None = None
    """The chip's box type, such as `cbo`. None if the tables have none."""
    control: int = 0
    """A general counter's control, without the enable bit."""
    fixed: bool = False
    counters: tuple[int, ...] = ()
    """The general counters that can count it. Empty for a fixed counter, and where the tables do not say."""
    filters: Mapping[str, int] = field(default_factory=dict)
    """Values by filter register."""
    filter_masks: Mapping[str, int] = field(default_factory=dict)
    """The bits of each filter register that the event looks at, also where it needs them to be zero."""
    direct_refusal: str | None = None

    weight: int = 1
    """How many times its count is added to the series."""
    cpu: int | None = None
    """Count only the hardware that this CPU belongs to. None is everywhere."""
    notes: tuple[str, ...] = ()
    """What the user should be told about it. `Selection.notes` holds these too."""


@dataclass(frozen=True)
class SeriesRequest:
    """One series on each package: the sum of `events` over their boxes, times `scale`."""

    name: str
    events: tuple[Event, ...]
    unit: str = "events"
    scale: Fraction = Fraction(1)
    mean: bool = False
    """A mean over the boxes, as for a clock."""
    description: str = ""


@dataclass(frozen=True)
class Derived:
    """A metric that is computed on reading, from the increase of series over a stretch of `time` seconds."""

    name: str
    formula: str
    unit: str
    inputs: Mapping[str, str]
    """The series behind each of the formula's variables but `time`. A formula of `time` alone names the series whose
    time it is, under a variable that it does not use."""


@dataclass(frozen=True)
class Selection:
    series: tuple[SeriesRequest, ...]
    derived: tuple[Derived, ...] = ()
    notes: tuple[str, ...] = ()
    """What the user should be told: corrections that apply, events left out."""
