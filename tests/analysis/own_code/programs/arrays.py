"""All of its page faults happen in NumPy. It prints their number by function."""

import json
from resource import RUSAGE_SELF, getrusage

import numpy as np

SIZE = 5_000_000


def fill():
    return np.ones(SIZE)


def smooth(grid):
    return (grid[1:] + grid[:-1]).copy()


def main():
    faults = {"fill": 0, "smooth": 0}
    for _ in range(3):
        first = getrusage(RUSAGE_SELF).ru_minflt
        grid = fill()
        second = getrusage(RUSAGE_SELF).ru_minflt
        smooth(grid)
        faults["fill"] += second - first
        faults["smooth"] += getrusage(RUSAGE_SELF).ru_minflt - second
    print(json.dumps(faults))


main()
