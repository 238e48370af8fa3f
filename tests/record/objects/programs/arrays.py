"""Prints each array's name and pages."""

import ctypes

import numpy as np

ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # no huge pages


def make_grid():
    return np.empty(512 * 9000)


def make_halo():
    return np.empty(512 * 12000)


def fill(*arrays):
    for each in arrays:
        each[:] = 1


fill(make_grid(), make_halo())
print("make_grid at arrays.py 9000\nmake_halo at arrays.py 12000")
