"""What went wrong in sampling so far, in words."""

from __future__ import annotations

import math
from collections.abc import Iterator

from uncore_plugin._words import listing
from uncore_plugin.record.stacks.sampler import MOST_NODES, Sampler

_NOTABLE = 0.01
"""Of the CPU time, or of a count."""
_MANY_GUESSED = 0.03


def lost_records(sampler: Sampler, number: int) -> int:
    """Before Linux 6.0 only a ring says what it has lost, for all of its events together."""
    rings = sampler.rings.of_kind(sampler.generators.all[number].in_second_ring)
    is_told = any(count.lost for count in sampler.reading.counts)
    return sampler.reading.counts[number].lost if is_told else sum(ring.lost for ring in rings)


def _was_throttled(sampler: Sampler, second: bool) -> bool:
    return any(ring.throttles for ring in sampler.rings.of_kind(second))


def lacks_room_for_stacks(sampler: Sampler) -> bool:
    """Whether a notable part of the samples by count has less of the stack than was asked for."""
    spares = {number for each in sampler.generators.counts for number in each.spares}
    cut = (
        kept
        for number, (each, kept) in enumerate(zip(sampler.generators.all, sampler.kept, strict=True))
        if number in spares or sampler.rings.fit(each) != each
    )
    return sum(cut) > _NOTABLE * sum(sampler.kept)


def lost_shares(sampler: Sampler) -> dict[str, float]:
    """By name, the share of a count that has no samples, as a ring was full or a thread left its CPUs."""
    shares, generators, totals = {}, sampler.generators, sampler.totals
    for each, counted in zip(generators.counts, totals.counted, strict=True):
        at_risk = [*each.stand_ins(0), *each.stand_ins(1)] or each.all_numbers
        has_strayed = each.periods.is_software and totals.shares[0] < 1
        if counted and (has_strayed or any(lost_records(sampler, number) for number in at_risk)):
            sampled = sum(
                sampler.kept[n] * generators.weight(n) / totals.scaled_from(each, n) for n in each.all_numbers
            )
            shares[each.sampled.series.name] = round(max(0.0, 1 - sampled / counted), 4)
    return shares


def guessed_shares(sampler: Sampler) -> dict[str, float]:
    """By name, the share of a count whose samples had no copy of the stack, and may have got the wrong callers."""
    shares, weight = {}, sampler.generators.weight
    for each in sampler.generators.counts:
        if guessed := sum(sampler.guessed[n] * weight(n) for n in each.spares):
            sampled = sum(sampler.kept[n] * weight(n) for n in each.all_numbers)
            shares[each.sampled.series.name] = math.ceil(1e4 * guessed / sampled) / 1e4
    return shares


def about_stacks(sampler: Sampler, expects_samples: bool) -> Iterator[str]:
    kept, lost = sampler.kept[0], lost_records(sampler, 0)
    if expects_samples and not (any(sampler.kept) or lost):
        yield "No call stack was sampled: the program ran too briefly, or only waited."
    if lost:
        yield (
            f"{lost:,} of {lost + kept:,} call-stack samples were lost to a full buffer, so some "
            "time counts for no function. Lower the rate with -F, or raise `ulimit -l`."
        )
    if _was_throttled(sampler, False):
        yield "The kernel throttled call-stack sampling, so samples are missing. Lower the rate with -F."
    if sampler.tables.shortened:
        yield f"Some samples have no callers: the limit of {MOST_NODES:,} different stacks was reached."
    if sampler.generators.all[0].event.exclude_kernel:
        yield (
            "Time in the kernel was not sampled, so it counts for no function, and as off the CPU. "
            "That needs kernel.perf_event_paranoid=1 or less."
        )
    if (unseen := 1 - sampler.totals.shares[0]) > _NOTABLE:
        cause = f" {str(failure).splitlines()[0]}" if (failure := sampler.subjects.failure_to_widen) else ""
        yield (
            f"{unseen:.0%} of the CPU time was not sampled, as the program moved to CPUs outside its first binding. "
            f"Bind it outside uncore-trace, as in `taskset ... uncore-trace ...`.{cause}"
        )
    branches = sampler.generators.branches
    if branches is not None and (share := sampler.totals.shares[branches]) < 1 - _NOTABLE:
        yield f"Branches were sampled in only {share:.0%} of the CPU time, as other events had the counters."


def about_counts(sampler: Sampler, is_over: bool) -> Iterator[str]:
    counts, totals = sampler.generators.counts, sampler.totals
    for name, share in lost_shares(sampler).items():
        if share > _NOTABLE and 1 - totals.shares[0] <= _NOTABLE:
            yield (
                f"The samples for {share:.0%} of {name} were lost to a full buffer, so that part counts for no "
                "function. Give -c a longer period, or raise `ulimit -l`."
            )
    for name, share in guessed_shares(sampler).items():
        if share > _MANY_GUESSED:
            yield (
                f"{share:.0%} of {name} came too fast for their stacks to be copied, and may have the wrong callers. "
                "Their own functions and lines are right."
            )
    if any(not each.periods.is_software for each in counts) and _was_throttled(sampler, True):
        yield "The kernel throttled the samples by count, which also stops their counters. Give -c a longer period."
    if not is_over or not sampler.reading.cpu_ns:
        return
    if starved := [each.sampled.series.name for each in counts if not min(totals.shares[n] for n in each.numbers[0])]:
        yield f"{listing(starved)} never got a counter, as other events had them all. Select fewer events."
    memory = [each for each in counts if each.sampled.is_thread_memory and each.sampled.series.name not in starved]
    if memory and totals.is_dead(memory[0]):
        yield (
            "The cores' memory events opened but counted nothing, as on small cloud instances, so they give no bytes. "
            "Figures by function rest on time."
        )
    elif memory and memory[0].sampled.caveat:
        yield memory[0].sampled.caveat


def about_addresses(sampler: Sampler, number: int) -> Iterator[str]:
    if sampler.generators.narrows_addresses:
        yield "Addresses were sampled in user mode only, as kernel mode needs privilege."
    if lost := lost_records(sampler, number):
        yield f"{lost:,} address samples were lost to a full buffer. Use a longer sample period."
    if _was_throttled(sampler, sampler.generators.all[number].in_second_ring):
        yield "The kernel throttled address sampling, so samples are missing. Use a longer period."
    if (share := sampler.totals.shares[number]) < 1 - _NOTABLE:
        yield f"Addresses were sampled in only {share:.0%} of the CPU time, as the event did not always have a counter."
