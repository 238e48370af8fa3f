"""The power PMU's events on a machine that has only powercap."""

from __future__ import annotations

import os
from fractions import Fraction

from uncore_plugin.events.model import Event, Scope, SeriesRequest
from uncore_plugin.events.target import MissingError, Target
from uncore_plugin.events.text import choices
from uncore_plugin.machine.powercap import DOMAINS, POWERCAP, ZONES


def powercap_domains(target: Target) -> list[str]:
    zones = () if target.on_paper else target.machine.energy_zones
    return [domain for domain in DOMAINS if any(zone.domain == domain for zone in zones)]


def from_powercap(target: Target, text: str, name: str, domain: str) -> SeriesRequest:
    if domain not in (domains := powercap_domains(target)):
        raise MissingError(f"this machine has no power PMU, and powercap has no {domain}.{choices(domains)}")
    if not all(os.access(zone.counter, os.R_OK) for zone in target.machine.energy_zones if zone.domain == domain):
        raise MissingError(
            "this kernel has no power PMU, and only root may read the energy in powercap. "
            f"Ask for a newer kernel, or for: chmod a+r /{ZONES}/intel-rapl:*/energy_uj"
        )
    event = Event(text, Scope.PACKAGE, POWERCAP, config=DOMAINS.index(domain))
    return SeriesRequest(name, (event,), "J", Fraction(1, 10**6))
