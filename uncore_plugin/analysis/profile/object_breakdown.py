"""Divides a profile's series by data object, alone or with a second key. docs/method.md has the terms.

A page fault has its own address. Memory traffic has none, so a function's bytes are divided by its sampled accesses.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.evidence.arrays import Flags, Indices, looked_up, numbered, sums_by
from uncore_plugin.analysis.evidence.objects import Objects
from uncore_plugin.analysis.profile.estimates import Estimator
from uncore_plugin.analysis.profile.filters import Selection
from uncore_plugin.analysis.profile.grouping import Grouping
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.summary.query import OBJECT
from uncore_plugin.analysis.summary.records import ACCESSES, CPU, NO_ACCESS, NO_OBJECT, Keys, RegionRow
from uncore_plugin.analysis.summary.summary import KEY_SEPARATOR, Breakdown, key_text
from uncore_plugin.machine.limits import MEMORY_SERIES, THREAD_READS, THREAD_REMOTE_READS, THREAD_WRITES
from uncore_plugin.trace.format.objects import Access

_READS, _WRITES, _BOTH_WAYS = MEMORY_SERIES
DIVIDED_BY: Mapping[str, Access] = {
    _READS: Access.LOAD,
    THREAD_READS: Access.LOAD,
    _WRITES: Access.STORE,
    THREAD_WRITES: Access.STORE,
    _BOTH_WAYS: Access.LOAD | Access.STORE,
    THREAD_REMOTE_READS: Access.REMOTE,
}
_DEVIATIONS = 2.5
_UNKNOWN_WRITES = 0.5
"""Where writes are not counted, up to this share of a function's reads may be for its stores, as in a copy."""


class _Cells(NamedTuple):
    """One series. The arrays go by cell, which is a combination of group and object."""

    amount: Floats
    low: Floats
    high: Floats


class ObjectBreakdown:
    """`functions` estimates all functions, without a filter. `others` groups by the second key, if there is one."""

    def __init__(self, functions: Estimator, by: Sequence[str], others: Grouping | None, selection: Selection) -> None:
        rows = functions.profile.rows
        assert rows.objects
        self._functions, self._by, self._others, self._selection = functions, tuple(by), others, selection
        self._objects: Objects = rows.objects
        self._names = [*rows.objects.labels(selection.own).names, NO_OBJECT, NO_ACCESS]
        self._accesses, size = rows.objects.accesses, len(self._names)
        chosen = np.ones(len(rows), bool) if selection.rows is None else selection.rows
        group = others.group.astype(np.int64) if others else chosen.astype(np.int64) - 1
        label = rows.objects.label_of(self._accesses, selection.own)
        of_access = group[self._accesses["row"]] * size + np.where(label < 0, size - 2, label)
        self._keys, cell = numbered(np.maximum(np.append(of_access, group * size + size - 1), -1))
        self._cell, self._cell_without_access = cell[: len(of_access)], cell[len(of_access) :]
        self._chosen = chosen

    @cached_property
    def _pool_of_row(self) -> Indices:
        """A pool is what one thread does in one function, for one own function and in one marked region."""
        rows = self._functions.profile.rows
        parts = (
            rows.of_frames(rows.frames.function.codes),
            rows.of_frames(rows.frames.own(self._selection.own).function.codes),
            rows.of_calls(rows.region_of_call),
            self._chosen,
        )
        pool = rows.thread.astype(np.int32)
        for part in parts:
            pool = numbered(pool.astype(np.int64) * (int(part.max(initial=0)) + 2) + part + 1)[1]
        return pool

    @cached_property
    def _written(self) -> Floats | None:
        """By row, over all packages. None if writes are not counted."""
        profile = self._functions.profile
        for name in (_WRITES, THREAD_WRITES):
            own = [index for index in self._addable(name) if profile.is_fitted(index)]
            if own:
                return sum((profile.fitted(index).amount for index in own), np.zeros(len(profile.rows)))
        return None

    def _addable(self, name: str) -> list[int]:
        data = self._functions.profile.data
        return [index for index in sorted(data.addable) if data.series[index].info.name == name]

    def _shares(self, pool: Indices, chosen: Flags, pools: int) -> tuple[Floats, Flags]:
        """Each access's share of the chosen ones of its pool, and by pool whether it has any."""
        weight = self._accesses["weight"] * chosen
        whole = sums_by(pool, weight, pools)
        return np.divide(weight, whole[pool], out=np.zeros(len(weight)), where=chosen), whole > 0

    def _models(self, name: str, pool: Indices, pools: int) -> tuple[list[Floats], Flags]:
        """Each access's share of its pool's traffic: first the estimate, and then what may as well be true."""
        kinds = DIVIDED_BY[name]
        shares, has_any = self._shares(pool, self._objects.that_are(kinds), pools)
        if not kinds & Access.LOAD:
            return [shares], has_any
        stores, has_stores = self._shares(pool, self._objects.that_are(Access.STORE), pools)
        misses, has_misses = self._shares(pool, self._objects.that_are(Access.BEYOND_L1), pools)
        shares = np.where(has_any[pool], shares, stores)  # a store reads its line first
        for_stores = (has_stores * self._read_for_stores(name, pools))[pool]
        models = [shares, np.where(has_misses[pool], misses, shares), shares + for_stores * (stores - shares)]
        return models, has_any | has_stores

    def _read_for_stores(self, name: str, pools: int) -> Floats | float:
        """By pool, the most of its traffic that can be lines which were read in order to be written."""
        if self._written is None or name == _BOTH_WAYS:
            return _UNKNOWN_WRITES
        profile = self._functions.profile
        read = sum(
            (profile.fitted(index).amount for index in self._addable(name) if profile.is_fitted(index)),
            np.zeros(len(profile.rows)),
        )
        written, read = (sums_by(self._pool_of_row, each, pools) for each in (self._written, read))
        return np.divide(written, read, out=np.ones(pools), where=read > written)

    def _by_cell(self, amounts: Floats) -> Floats:
        return sums_by(self._cell, amounts, len(self._keys))

    def _variance_of_shares(self, pool: Indices, shares: Floats, amounts: Floats) -> Floats:
        """Multinomial, with two further samples that went elsewhere, so that a pool with few is not taken for sure."""
        used = shares > 0
        _, pair = numbered(np.where(used, pool.astype(np.int64) * (len(self._keys) + 1) + self._cell + 1, -1))
        of_cell = looked_up(sums_by(pair, shares, int(pair.max(initial=0)) + 1), pair, 0)
        count = np.bincount(pool[used], minlength=int(pool.max(initial=0)) + 1)[pool]
        return self._by_cell(amounts**2 * (1 - of_cell * count / (count + 2)))

    def _variance_of_runs(self, chosen: Flags, amounts: Floats) -> Floats:
        """As `event_bounds` has it: only at the ends of a run of samples in one cell is a period in doubt."""
        cell, weight = self._cell[chosen], self._accesses["weight"][chosen]
        run = self._accesses["thread"][chosen].astype(np.int64) * (len(self._keys) + 1) + cell
        ends = (np.diff(run, prepend=-2) != 0) * 0.5 + (np.diff(run, append=-2) != 0) * 0.5
        return sums_by(cell, ends * amounts[chosen] ** 2 * (1 - 1 / np.maximum(weight, 1)), len(self._keys))

    def _cells(self, name: str, by_row: Floats, less: Floats, more: Floats) -> _Cells:
        """`less` and `more` go by row. They are the factors that give the bounds of its function."""
        row, faults = self._accesses["row"], self._faults(name)
        pool_of_row = self._pool_of_row if faults is None else np.arange(len(by_row), dtype=np.int32)
        pool, pools = pool_of_row[row], int(pool_of_row.max()) + 1
        if faults is None:
            models, is_divided = self._models(name, pool, pools)
        else:
            shares, is_divided = self._shares(pool, faults, pools)
            models = [shares]
        whole = sums_by(pool_of_row, by_row, pools)[pool]
        amounts, undivided = whole * models[0], by_row * ~is_divided[pool_of_row]
        variance = (
            self._variance_of_shares(pool, models[0], amounts)
            if faults is None
            else self._variance_of_runs(faults, amounts)
        )
        chance = _DEVIATIONS * np.sqrt(np.maximum(variance, 0))
        amount, low, high = (
            sums_by(self._cell_without_access, undivided * each, len(self._keys)) for each in (1.0, less, more)
        )
        group = self._keys // len(self._names)
        unplaced = sums_by(group, amount, int(group.max(initial=0)) + 1)[group] - amount
        low += np.min([self._by_cell(whole * each * less[row]) for each in models], axis=0) - chance
        high += np.max([self._by_cell(whole * each * more[row]) for each in models], axis=0)
        high += (chance + unplaced) * (high > 0)
        amount += self._by_cell(amounts)
        return _Cells(amount, low.clip(0, amount), np.maximum(high, amount))

    def _faults(self, name: str) -> Flags | None:
        """The samples of a series whose events have addresses of their own."""
        events = self._objects.events
        own = self._accesses["event"] == (events.index(name) if name in events else -1)
        return own & self._objects.that_are(Access.FAULT) if own.any() else None

    def _keys_of(self, group: int, name: str | None) -> Keys:
        others = self._others.keys[group] if self._others else {}
        return {key: name if key == OBJECT else others[key] for key in self._by}

    def _rows(self, index: int) -> Iterator[RegionRow]:
        estimator, data = self._functions, self._functions.profile.data
        info, division = data.series[index].info, estimator.division(index)
        by_row, rest, total = division.amount.copy(), division.rest, division.total
        found = estimator.estimates(index, division)
        exclusive, (low, high) = found.amount.exclusive, found.bounds or (found.amount.exclusive,) * 2
        less, more = (looked_up(_ratios(each, exclusive), estimator.grouping.group, 1) for each in (low, high))
        cells, basis = self._cells(info.name, by_row, less, more), ACCESSES if info.name in DIVIDED_BY else found.basis

        def row(keys: Keys, amount: float, least: float, most: float) -> RegionRow:
            name = KEY_SEPARATOR.join(key_text(*each) for each in keys.items()) if keys[OBJECT] else None
            return RegionRow(
                region=name, series=info.name, host=info.host, package=info.package, box=info.box,
                location=info.location, calls=0, exclusive=amount, inclusive=amount, rate_while_active=None,
                shared_fraction=None, coverage=None, unit=info.unit, kind="counter", active_s=0.0, short=False,
                addable=index in data.addable, estimate=amount, estimate_low=least,
                estimate_high=max(min(most, total), amount), estimate_inclusive=amount, estimate_rate=None,
                basis=basis, keys=keys,
            )  # fmt: skip

        for cell in np.flatnonzero(cells.high > 0).tolist():
            group, label = divmod(int(self._keys[cell]), len(self._names))
            yield row(self._keys_of(group, self._names[label]), *(float(each[cell]) for each in cells))
        if self._selection.rows is None:
            yield row(dict.fromkeys(self._by), rest, min(float(low[-1]), rest), float(high[-1]))

    def is_divisible(self, name: str) -> bool:
        return self._faults(name) is not None or (name in DIVIDED_BY and not self._objects.settings.no_accesses)

    def breakdown(self) -> Breakdown:
        profile = self._functions.profile
        self._functions.prepare()
        chosen = (index for index, each in enumerate(profile.data.infos) if self.is_divisible(each.name))
        rows = [row for index in chosen if profile.is_fitted(index) for row in self._rows(index)]
        return Breakdown(by=self._by, clock=CPU, rows=rows)


def _ratios(parts: Floats, wholes: Floats) -> NDArray[np.float64]:
    ratios: Floats = np.divide(parts, wholes, out=np.ones(len(parts)), where=wholes > 0)
    return ratios
