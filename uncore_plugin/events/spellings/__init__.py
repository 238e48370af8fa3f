"""One event, as perf, libpfm, Intel or LIKWID spell it, to its encoding."""
