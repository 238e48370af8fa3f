#!/bin/sh
# Closes it again. 2 stands for the site's usual level.
echo 2 >/proc/sys/kernel/perf_event_paranoid
