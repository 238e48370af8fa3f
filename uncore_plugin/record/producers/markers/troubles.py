"""What can go wrong with markers, as sentences."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from uncore_plugin._native.marker_rings import LIMITS, SURPLUS, UNNAMED
from uncore_plugin.record.producers.markers.definitions import MOST_MEASURES, MOST_THREADS

NO_MARKERS = (
    "The command called no marker, so the trace has no regions. LIKWID's need -DLIKWID_PERFMON and dynamic linking, "
    "and a wrapper must pass the environment on."
)
_SLOWER = "Mark larger regions, or record to a faster disk."
_LONGEST_EXAMPLE = 60
_NOTABLE_WAIT_S = 0.1
_SENTENCES = {
    "dropped_visits": (
        "Region visits that were dropped, as they came faster than they could be stored: {count}. Their time and "
        f"counts go to the regions around them. {_SLOWER}"
    ),
    "dropped_work": (
        "Amounts of work that were dropped, as they came faster than they could be stored: {count}. Figures for each "
        f"unit of work are too high. {_SLOWER}"
    ),
    "too_deep": (
        f"Region visits that were dropped, as {LIMITS['depth']:,} were open on their thread: {{count}}. "
        "Check that each begin has its end."
    ),
    "ends_without_begin": (
        "Region ends that had no begin on their thread, and were ignored: {count}{example}. A region must end on the "
        "thread that began it, under the same name."
    ),
    "begins_without_end": (
        "Region visits that were still open when their thread or process ended, and count until then: "
        "{count}{example}. Unless the program crashed or exited inside them, check that each begin has its end."
    ),
    "unread": f"Markers that were still waiting at the end, and are left out: {{count}}. {_SLOWER}",
    "bad_handles": "Markers that were ignored, as their handles are not from uncore_handle_of: {count}.",
    "in_signal_handlers": (
        "Markers that were ignored, as they interrupted another marker: {count}. Keep them out of signal handlers."
    ),
    "likwid_resets": (
        "LIKWID regions were reset after their first calls, but the trace keeps those calls. To leave a warm-up out, "
        "use report --start."
    ),
    "markers_without_ring": (
        f"Markers that were dropped, as {LIMITS['rings']:,} other threads of their process had regions, or as its "
        "memory ran out: {count}. Mark regions in fewer threads at a time."
    ),
    "surplus_threads": f"Threads whose regions are left out, as a trace takes {MOST_THREADS:,}: {{count}}.",
    "empty_names": f"Regions with a null or empty name are all counted as {UNNAMED}. Give them names.",
    "long_names": (
        f"Region names were cut to {LIMITS['name']:,} bytes{{example}}. Those that differ only later count as one."
    ),
    "surplus_names": f"There were too many region names, so the last ones are all counted as {SURPLUS}. Use fewer.",
    "bad_work": (
        "Amounts of work that were ignored, as they or their model are negative or not finite: {count}{example}."
    ),
    "surplus_work": (
        f"Amounts of work that were ignored, as a trace takes {MOST_MEASURES:,} pairs of region and unit: "
        "{count}{example}."
    ),
    "damaged_rings": (
        "Threads whose markers were unreadable from some point on, and are left out from there: {count}. "
        "Check whether the program writes to memory that it does not own."
    ),
    "no_memory": (
        "Processes whose markers are left out, as their shared memory could not be set up: {count} ({cause}). "
        "It takes 1 MiB of `ulimit -v` and `ulimit -f`, and a file descriptor for a moment."
    ),
    "other_users": (
        "Markers of another user's processes were refused. Run the command as the user who runs uncore-trace."
    ),
    "other_versions": (
        "Markers were refused, as they come from the library of another release. Give -m and let LD_PRELOAD reach the "
        "program, or link it against this installation."
    ),
    "dropped_object_events": (
        "Allocations and releases that were dropped, as the recorder did not keep up: {count}. Their samples count for "
        "no object, or for an earlier one. Raise --objects-from."
    ),
    "bad_messages": "Messages on the markers' socket that were unreadable, so regions may be missing: {count}.",
}


def warnings_about(counts: Mapping[str, int], examples: Mapping[str, str]) -> Iterator[str]:
    if (seconds := counts.get("waited_microseconds", 0) / 1e6) >= _NOTABLE_WAIT_S:
        yield f"Threads waited {seconds:.1f} s in all for their allocations to be recorded. Raise --objects-from."
    for trouble, sentence in _SENTENCES.items():
        if count := counts.get(trouble):
            text = examples.get(trouble, "")
            example = f", such as {text[:_LONGEST_EXAMPLE]!r}" if text else ""
            yield sentence.format(count=f"{count:,}", example=example, cause=text)
