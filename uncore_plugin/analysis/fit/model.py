"""The fitted method: each window's increase is shared in proportion to the intensities of what ran in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._native.overlaps import add_amounts, add_demand
from uncore_plugin.analysis.evidence.arrays import Flags, Indices, looked_up, sums_by
from uncore_plugin.analysis.evidence.design import BACKGROUND, Design, Track, background_mask
from uncore_plugin.analysis.fit.least_squares import Problem
from uncore_plugin.analysis.fit.uncertainty import Uncertainty
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows

_FAINTEST_BACKGROUND = 0.002
"""Of the mean rate. The priors alone can make up a background below this."""
_LEAST_INTENSITY = 1e-5
"""Of the mean intensity. With none at all, a call could not be given a count that is plainly its own."""
_RESIDUE = 1e-4
"""A segment that gets less than this share of the mean intensity has only got what `_LEAST_INTENSITY` made up."""
_ABOVE_INTENSITY = 2
"""Where an intensity may exceed the peak rate, a single call may be so many times as fast again."""
_MOST_REDIVISIONS = 6
_REFINEMENTS, _REFINED_SEGMENTS = 12, 4_000_000
"""Richardson-Lucy steps: more would fit noise. All together visit no more than so many segments and windows."""
_LEAST_GAIN = 0.01
"""Of one step, so that a segment can recover from a window that happened to be empty."""


class WeightedTrack(NamedTuple):
    track: Track
    weight: float
    density: NDArray[np.float32] | None
    """The track's own, times how far each segment departs from its column's intensity."""

    @property
    def arrays(self) -> tuple[Floats, Indices, NDArray[np.int16], NDArray[np.float32] | None]:
        return self.track.segments.time, self.track.segments.row, self.track.column_of_row, self.density


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    design: Design
    weights: Floats
    """By thread, the part of it that counts in the series."""
    intensity: Floats
    mean_intensity: float
    mean_rate: float
    """Both are those of the windows that were fitted."""
    headroom: Floats
    """By column, the highest rate that a thread may be given, in peak rates of the series."""
    tracks: Sequence[WeightedTrack]
    foreign: Windows | None = None
    """Another program's bursts."""
    foreign_share: float = 0.0
    uncertainty: Uncertainty | None = None
    gain: Floats | None = None
    """By column, the factor that corrects the division of windows if calls are uneven."""

    def _rates(self) -> Floats:
        return self.intensity + _LEAST_INTENSITY * self.mean_intensity

    def background(self, windows: Windows) -> Floats:
        steady: Floats = self.intensity[BACKGROUND] * windows.length
        return steady + self.foreign.amount_in(windows) if self.foreign else steady

    def demand(self, windows: Windows, factors: Floats, caps: Floats) -> tuple[Floats, Floats]:
        """By window: the demand of the segments that stay below their caps, and the amount of those that reach them."""
        free, capped, rates = np.zeros(len(windows)), np.zeros(len(windows)), self._rates()
        for each in self.tracks:
            add_demand(*each.arrays, each.weight * rates, caps, factors, windows.starts, windows.ends, free, capped)
        return free, capped

    def uncapped_demand(self, windows: Windows) -> Floats:
        return self.demand(windows, np.zeros(len(windows)), np.zeros(len(self.intensity)))[0]

    def factors(self, windows: Windows, caps: Floats) -> Floats:
        """By window, the factor on all intensities at which they add up to its amount, with none above its cap.

        The sum is concave and piecewise linear in the factor, so Newton's method comes to it from below.
        """
        factors, background = np.zeros(len(windows)), self.background(windows)
        for _ in range(_MOST_REDIVISIONS):
            free, capped = self.demand(windows, factors, caps)
            earlier, factors = factors, np.maximum((windows.amount - capped) / (free + background), factors)
            if not (capped.any() or self._may_reach(caps, factors)):
                break
            if (factors - earlier) @ (free + background) < 1e-6 * windows.amount.sum():
                break
        return factors

    def _may_reach(self, caps: Floats, factors: Floats) -> bool:
        """Whether any segment's rate can exceed its cap. Asking is much faster than a further round."""
        fastest = max(
            (each.weight * (1 if each.density is None else each.density.max()) for each in self.tracks), default=0
        )
        return bool(np.delete(self._rates() * fastest * factors.max() > caps, BACKGROUND).any())

    def by_segment(self, track: WeightedTrack, windows: Windows, factors: Floats) -> Floats:
        """One track's amounts, without caps."""
        amounts, no_caps = np.zeros(len(track.track.segments.row)), np.full(len(self.intensity), np.inf)
        rates = track.weight * self._rates()
        add_amounts(*track.arrays, rates, no_caps, factors, windows.starts, windows.ends, amounts, False, 0.0)
        return amounts

    def by_row(self, windows: Windows, factors: Floats, caps: Floats) -> Floats:
        """All tracks' amounts. What is only the residue of an intensity of 0 goes to the other rows."""
        amounts, rates, residue = np.zeros(len(self.design.rows)), self._rates(), 0.0
        # A box's series has only a part of the sum that the intensities were fitted to.
        usual = self.mean_intensity * windows.mean_rate / self.mean_rate
        for each in self.tracks:
            weighted, least = each.weight * rates, each.weight * _RESIDUE * usual
            residue += add_amounts(
                *each.arrays, weighted, caps, factors, windows.starts, windows.ends, amounts, True, least
            )
        amounts *= 1 + residue / (amounts.sum() or 1)
        return amounts

    def divide(self, windows: Windows, peak_rate: float) -> Floats:
        """Return each row's amount. What they lack of the windows' sum is the background's."""
        rows, caps = self.design.rows, self.headroom * peak_rate
        factors = self.factors(windows, caps)
        amounts = self.by_row(windows, factors, caps)
        if self.gain is not None:
            corrected = amounts * looked_up(self.gain, self.design.column_of_row[0], 0)
            amounts = corrected * amounts.sum() / corrected.sum() if corrected.any() else amounts
        if rows.marked and rows.sampled:
            # A region's own intensity holds for all its functions, each in the windows in which it ran.
            alike = self.with_equal_intensities()
            alike = replace(alike, tracks=[each for each in alike.tracks if each.track.period_s])
            rows.hand_to_stacks(amounts, alike.by_row(windows, factors, caps))
        return amounts

    def with_equal_intensities(self) -> Model:
        """As if all that the threads do were alike."""
        is_background = background_mask(len(self.intensity))
        return replace(
            self,
            intensity=np.where(is_background, self.intensity, self.mean_intensity),
            tracks=[each._replace(density=each.track.segments.density) for each in self.tracks],
            gain=None,
        )


def model_of(design: Design, weights: Floats, problem: Problem, intensity: Floats, peak_rate: float) -> Model:
    """`problem` is the linear one of a series with that `peak_rate`. Its bounds become the caps."""
    intensity, fitted = intensity.copy(), problem.windows
    if intensity[BACKGROUND] < _FAINTEST_BACKGROUND * fitted.mean_rate:
        intensity[BACKGROUND] = 1e-9 * fitted.mean_rate  # not 0, so that it takes the windows in which nothing ran
    bound = problem.upper * (weights.max() or 1.0)  # a cap is about a thread's rate with its weight
    caps = np.where(np.isfinite(bound), bound, np.maximum(_ABOVE_INTENSITY * intensity, peak_rate))
    return Model(
        design=design,
        weights=weights,
        intensity=intensity,
        mean_intensity=float(np.delete(problem.prior_mean, BACKGROUND).max()),
        mean_rate=fitted.mean_rate,
        headroom=caps / peak_rate if np.isfinite(peak_rate) else np.full(len(caps), np.inf),
        tracks=[WeightedTrack(track, weight, track.segments.density) for track, weight in design.tracks_of(weights)],
    )


def refined(model: Model, windows: Windows) -> Model:
    """Let each segment depart from its column's intensity, as far as the windows that it lies in show.

    A Richardson-Lucy step multiplies a segment's rate by the mean of amount / demand over the time that it lasts.
    """
    size = sum(len(each.track.segments.row) + len(windows) for each in model.tracks)
    steps = min(_REFINEMENTS, _REFINED_SEGMENTS // (size or 1))
    demands = [model.by_segment(each, windows, np.ones(len(windows))) for each in model.tracks] if steps else []
    for _ in range(steps):
        factors, tracks = windows.amount / (model.uncapped_demand(windows) + model.background(windows)), []
        for each, demand in zip(model.tracks, demands, strict=True):
            gain = np.divide(
                model.by_segment(each, windows, factors), demand, out=np.ones(len(demand)), where=demand > 0
            )
            demand *= np.maximum(gain, _LEAST_GAIN, out=gain)
            tracks.append(
                each._replace(density=(gain if each.density is None else gain * each.density).astype(np.float32))
            )
        model = replace(model, tracks=tracks)
    return model


def with_uneven_calls(model: Model, is_uneven: Flags, fitted: Windows, exposure: Floats, peak_rate: float) -> Model:
    """Windows are still divided as if calls were even. Each column is then scaled to the amount that its fit gives."""
    model = replace(model, headroom=np.where(is_uneven, np.inf, model.headroom))
    divided = sums_by(model.design.column_of_row[0], model.divide(fitted, peak_rate), len(exposure))
    gain = np.divide(model.intensity * exposure, divided, out=np.ones(len(exposure)), where=divided > 0)
    return replace(model, gain=gain)
