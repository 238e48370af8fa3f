"""Bounded least squares, from the normal equations."""

from __future__ import annotations

from collections.abc import Callable

import daqp
import numpy as np

from uncore_plugin._errors import UncoreError
from uncore_plugin.analysis.evidence.arrays import pieces
from uncore_plugin.analysis.series.series_data import Floats

_RIDGE = 1e-12
"""Added to the unit diagonal, so that rounding cannot make the matrix of collinear columns indefinite."""
_TOLERANCE = 1e-10
_STEPS_A_COLUMN = 50
"""The solver fixes or frees one column in a step, and needs one or two for each."""
_OPTIMAL = 1
_NO_BOUND = 1e30
_PIECE_VALUES = 64_000


def bounded_least_squares(gram: Floats, moment: Floats, upper: Floats | None = None) -> Floats:
    """Minimise |X b - y|^2 for 0 <= b <= upper, given `gram` = X'X and `moment` = X'y.

    DAQP is a dual active-set solver (Arnström, Bemporad and Axehill, 2022). Its tolerances are absolute, so the
    problem is scaled to a unit diagonal and a largest moment of 1.
    """
    size, scale = len(moment), np.sqrt(np.diag(gram))
    scale[scale == 0] = 1
    if not (unit := float(np.abs(moment / scale).max())):
        return np.zeros(size)
    most = np.full(size, _NO_BOUND) if upper is None else np.minimum(upper * scale / unit, _NO_BOUND)
    solution, _, status, _ = daqp.solve(
        gram / scale / scale[:, None] + _RIDGE * np.eye(size),
        -moment / scale / unit,
        np.zeros((0, size)),
        most,
        np.zeros(size),
        np.zeros(size, np.int32),
        primal_tol=_TOLERANCE,
        iter_limit=_STEPS_A_COLUMN * (size + 10),
    )
    if status != _OPTIMAL:
        raise UncoreError(f"cannot fit the series: the solver ended with status {status}. Use --attribution equal.")
    result: Floats = np.clip(np.where(solution < _TOLERANCE, 0, solution), 0, most) * unit / scale
    return result


def normal_equations(rows_of: Callable[[slice], Floats], target: Floats, columns: int) -> tuple[Floats, Floats]:
    """Return X'X and X'y. `rows_of` gives a few rows of X at a time, so that X is never whole in double precision."""
    gram, moment, step = np.zeros((columns, columns)), np.zeros(columns), max(_PIECE_VALUES // columns, 1)
    for piece in pieces(len(target), step):
        rows = rows_of(piece)
        gram += rows.T @ rows
        moment += target[piece] @ rows
    return gram, moment
