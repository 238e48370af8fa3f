#!/bin/sh
# Opens the uncore to a job that has its nodes to itself.
PATH=/usr/bin:/bin
if [ "$(squeue --noheader --jobs "$SLURM_JOB_ID" --format %h)" = NO ]; then
    echo 0 >/proc/sys/kernel/perf_event_paranoid
fi
