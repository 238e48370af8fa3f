"""Made-up traces, written and read back by the `otf2` package, which shares no code with our reader."""

import csv
import io
import json
from collections import defaultdict
from contextlib import contextmanager

import otf2
from otf2.enums import Base, LocationType, MetricMode, MetricOccurrence, MetricScope, Type

from support import uncore_trace

OFFSET = 10**12


def ours(**details):
    """A member's description, as docs/trace-format.md has it."""
    return f"[uncore-trace:1 {json.dumps(details)}]"


class Maker:
    """Times are in seconds. Events are written in the order of their times, and then in the order given."""

    def __init__(self, writer):
        self.writer, self.definitions = writer, writer.definitions
        self.events = defaultdict(list)
        self.nodes = {}
        self.machine = self.definitions.system_tree_node("Linux", class_name="machine")

    def node(self, host, package=None):
        if (host, package) not in self.nodes:
            inner = package is not None
            self.nodes[host, package] = self.definitions.system_tree_node(
                f"package {package}" if inner else host,
                class_name="package" if inner else "node",
                parent=self.node(host) if inner else self.machine,
            )
        return self.nodes[host, package]

    def location(self, group, name, host, package, kind):
        group = self.definitions.location_group(group, system_tree_parent=self.node(host, package))
        return self.definitions.location(name, type=kind, group=group)

    def thread(self, *calls, host="n1", package=None, kind=LocationType.CPU_THREAD):
        """A call is (region, start, end, *calls inside)."""
        thread = self.location(f"rank {len(self.events)}", "main", host, package, kind)
        self.events[thread] = []
        self.calls(thread, calls)
        return thread

    def calls(self, thread, calls):
        for region, start, end, *inner in calls:
            self.event(thread, "enter", start, region)
            self.calls(thread, inner)
            self.event(thread, "leave", end, region)

    def event(self, thread, kind, time, region):
        self.events[thread].append((time, kind, self.definitions.region(region)))

    def member(self, name, unit="B", mode="ACCUMULATED_START", type="UINT64", base="DECIMAL", exponent=0, about=""):
        return self.definitions.metric_member(
            name,
            description=about,
            unit=unit,
            metric_mode=getattr(MetricMode, mode),
            value_type=getattr(Type, type),
            base=getattr(Base, base),
            exponent=exponent,
        )

    def series(self, name, samples, host="n1", on=None, **member):
        """Asynchronous and per host, on a location of its own as in Score-P, or `on` that of another."""
        on = on or self.location("metrics", f"metric {len(self.events)}", host, None, LocationType.METRIC)
        metric = self.definitions.metric_class([self.member(name, **member)], MetricOccurrence.ASYNCHRONOUS)
        instance = self.definitions.metric_instance(metric, on, MetricScope.SYSTEM_TREE_NODE, self.node(host))
        self.events[on] += [(time, "metric", instance, [value]) for time, value in samples]
        return on

    def own_metric(self, name, **member):
        return self.definitions.metric_class([self.member(name, **member)], MetricOccurrence.SYNCHRONOUS_STRICT)

    def counted(self, thread, metric, *steps):
        """A step is (time, value), or (time, value, "enter" or "leave", region)."""
        for time, value, *event in steps:
            self.events[thread].append((time, "metric", metric, [value]))
            if event:
                self.event(thread, event[0], time, event[1])

    def finish(self):
        origin = self.location("origin", "origin", next(iter(self.nodes), ("n1",))[0], None, LocationType.METRIC)
        self.writer.event_writer_from_location(origin).buffer_flush(OFFSET, OFFSET)  # the trace starts at 0 s
        for location, events in self.events.items():
            writer = self.writer.event_writer_from_location(location)
            for time, kind, *arguments in sorted(events, key=lambda event: event[0]):
                getattr(writer, kind)(OFFSET + round(time * 1e9), *arguments)


@contextmanager
def making(folder):
    with otf2.writer.open(str(folder), timer_resolution=10**9) as writer:
        maker = Maker(writer)
        yield maker
        maker.finish()


def report(trace, *words):
    return json.loads(uncore_trace("report", trace, "--json", *words).stdout)


def csv_rows(trace, *words):
    return list(csv.DictReader(io.StringIO(uncore_trace("export", trace, "--format", "csv", *words).stdout)))


def by_region(trace, series=None):
    rows = [row for row in trace.regions if series in (None, row.series)]
    assert len({row.region for row in rows}) == len(rows)
    return {row.region: row for row in rows}


def reference_samples(anchor):
    """Seconds and stored values by OTF2 member name and location id, as the `otf2` reader has them."""
    found = defaultdict(list)
    with otf2.reader.open(str(anchor)) as trace:
        clock = trace.definitions.clock_properties
        for location, event in trace.events:
            if isinstance(event, otf2.events.Metric):
                for member, value in zip(event.metric.members, event.values, strict=True):
                    seconds = (event.time - clock.global_offset) / clock.timer_resolution
                    found[member.name, location._ref].append((seconds, value))
    return found
