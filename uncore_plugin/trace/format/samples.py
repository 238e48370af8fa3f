"""What the writer and the reader of call-stack samples agree on. docs/trace-format.md is the specification."""

from __future__ import annotations

VERSION = 1
"""Of the journal's definitions for samples, and of the location property `SAMPLES`."""
PROPERTY = "SAMPLES"
MOST_STACK_BYTES, DEEPEST_STACK = 65528, 1024
"""The most that the kernel copies of a stack, and the most frames that the sampler follows."""
SESSION_PROCESS = "process"
SESSION_SUFFIX = " (samples)"


def session_thread(name: str) -> str:
    """The name of the location that holds the samples of a session's thread."""
    return name + SESSION_SUFFIX
