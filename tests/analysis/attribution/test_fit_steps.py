"""The steps of the fit, each against SciPy or against arithmetic."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import lsq_linear, nnls

from analysis_support import making
from uncore_plugin.analysis.evidence.design import BACKGROUND, Design
from uncore_plugin.analysis.evidence.rows import rows_of
from uncore_plugin.analysis.fit.ceiling import Ceiling, fit_censored
from uncore_plugin.analysis.fit.least_squares import (
    Problem,
    Whitening,
    autocorrelation,
    fit_step,
    without_sampling_noise,
)
from uncore_plugin.analysis.fit.plateau import find_plateau
from uncore_plugin.analysis.fit.solver import bounded_least_squares
from uncore_plugin.analysis.fit.uncertainty import covariance_root, sandwich_root
from uncore_plugin.analysis.series.loading import load
from uncore_plugin.analysis.series.selection import Part
from uncore_plugin.analysis.series.windows import Windows


def windows_of(amounts):
    edges = np.arange(len(amounts) + 1.0)
    return Windows(edges[:-1], edges[1:], np.asarray(amounts, float))


def problem_of(matrix, amounts):
    size = matrix.shape[1]
    priors = {"prior_mean": np.ones(size), "prior_spread": np.full(size, 1e6), "upper": np.full(size, np.inf)}
    return Problem(matrix=matrix.astype(np.float32), windows=windows_of(amounts), **priors)


def lasting_noise(random, count, rho):
    noise = random.normal(0, np.sqrt(1 - rho**2), count)
    for at in range(1, count):
        noise[at] += rho * noise[at - 1]
    return noise


@pytest.mark.parametrize("spread", [1, 1e-2, 1e-4])
def test_the_solver_finds_scipys_optimum_on_nearly_collinear_columns(spread):
    for seed in range(40):
        random = np.random.default_rng(seed)
        matrix = random.random((300, 4)) @ random.random((4, 60)) + spread * random.random((300, 60))
        matrix *= 10 ** random.uniform(-6, 3, 60)
        target = matrix @ (random.random(60) / matrix.mean(axis=0) * (random.random(60) < 0.3)) + random.normal(
            0, 0.1, 300
        )
        found = bounded_least_squares(matrix.T @ matrix, target @ matrix)
        assert found.min() >= 0
        assert np.linalg.norm(matrix @ found - target) == approx(nnls(matrix, target, maxiter=10**5)[1], rel=1e-5)


def test_the_solver_keeps_upper_bounds():
    random = np.random.default_rng(0)
    matrix, upper = random.random((100, 8)), random.uniform(0.1, 1, 8)
    target = matrix @ random.uniform(-0.2, 1.2, 8)
    expected = lsq_linear(matrix, target, (0, upper), "bvls").x
    assert bounded_least_squares(matrix.T @ matrix, target @ matrix, upper) == approx(expected, abs=1e-7)


def test_whitening_is_its_matrix():
    random, carried = np.random.default_rng(0), np.array([0, 0, 0.5, 0.5, 0, 0.5])
    weight, values = random.random(6), random.random((6, 3))
    matrix = np.diag(weight) @ (np.eye(6) - np.diag(carried[2:], -2))
    whitening = Whitening(weight, carried, 2)
    assert whitening.of(values) == approx(matrix @ values)
    assert whitening.of(values, slice(3, 9)) == approx((matrix @ values)[3:])
    assert whitening.transposed(values[:, 0]) == approx(matrix.T @ values[:, 0])


@pytest.mark.parametrize("rho", [0, 0.5, 0.9])
def test_the_ar1_coefficient_is_found(rho):
    problem = problem_of(np.ones((20_000, 1)), 100 + lasting_noise(np.random.default_rng(1), 20_000, rho))
    assert autocorrelation(problem, fit_step(problem, None)) == approx(rho, abs=0.03)


def test_the_sandwich_covariance_allows_for_lasting_errors():
    """The mean of n values of AR(1) noise has the variance (1 + rho) / (1 - rho) / n."""
    plain, sandwich = [], []
    for seed in range(20):
        problem = problem_of(np.ones((5000, 1)), 100 + lasting_noise(np.random.default_rng(seed), 5000, 0.8))
        fit = fit_step(problem, None)
        root = covariance_root(fit.information, problem.prior_spread)
        plain.append(np.sum(root**2))
        sandwich.append(np.sum(sandwich_root(fit, root) ** 2))
    assert (np.mean(plain), np.mean(sandwich)) == approx((1 / 5000, 9 / 5000), rel=0.2)


def test_the_errors_in_variables_correction_undoes_attenuation():
    random = np.random.default_rng(0)
    true = random.normal(0, 1, (50_000, 2))
    seen, target = true + random.normal(0, 0.5, true.shape), true @ [4, 1]
    assert np.linalg.solve(seen.T @ seen, target @ seen) == approx([3.2, 0.8], rel=0.03)
    corrected = without_sampling_noise(seen.T @ seen, 0.25 * len(seen) * np.eye(2))
    assert np.linalg.solve(corrected, target @ seen) == approx([4, 1], rel=0.03)


def test_censored_regression_sees_through_a_limit():
    random = np.random.default_rng(0)
    matrix = random.random((3000, 3)) * 2
    served = np.minimum(matrix @ [9, 3, 1] * random.lognormal(0, 0.03, 3000), 10)
    problem = problem_of(matrix, served)
    assert fit_censored(problem, 10, served >= 10, problem.prior_mean) == approx([9, 3, 1], rel=0.03)
    assert fit_step(problem, None).intensity[0] < 6


def test_a_ceiling_serves_its_formula():
    demand = np.array([0, 1, 9, 10, 11, 1e3, 1e12], np.float32)
    for sharpness in (3, 20):
        expected = (1 + (demand.astype(float) / 10) ** sharpness) ** (-1 / sharpness)
        assert Ceiling(10, sharpness).served_share(demand) == approx(expected, rel=1e-4)


@pytest.mark.parametrize("noise", [0, 0.01, 0.04])
def test_a_plateau_is_found_in_noise_and_not_in_an_even_spread(noise):
    random = np.random.default_rng(0)
    demand, factors = random.uniform(0, 20, 5000), random.normal(1, noise, 5000)
    assert find_plateau(windows_of(np.minimum(demand, 10) * factors)).rate == approx(10, rel=0.03)
    assert find_plateau(windows_of(demand * factors)) is None


def test_the_design_has_named_columns_that_need_not_be_seconds(tmp_path):
    with making(tmp_path) as maker:
        maker.thread(("long", 0, 2.5), ("short", 2.5, 3))
    design, windows = Design.of(rows := rows_of(load(tmp_path, Part()))), windows_of([0] * 3)
    assert [column.name for column in design.columns] == ["(background)", "long", "short"] and BACKGROUND == 0
    assert design.matrix(np.ones(1), windows).tolist() == [[1, 1, 0], [1, 1, 0], [1, 0.5, 0.5]]
    (seconds,) = design.evidence
    counted = {0: replace(seconds.segments[0], density=np.array([10, 0, 400, 0], np.float32))}
    design = Design(rows, [replace(seconds, unit="reads", segments=counted)])
    assert design.matrix(np.ones(1), windows).tolist() == [[1, 10, 0], [1, 10, 0], [1, 5, 200]]
