"""The paper's experiment on the synthetic brain, for one σ map."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np
import xarray as xr
from scipy.interpolate import CubicSpline

from svsure_lib import phantoms
from svsure_lib._base.arrays import as_mask
from svsure_lib.denoisers.operator import regularize
from svsure_lib.noise.covariance import Covariance
from svsure_lib.risk.probes import Probes, draw_seeds
from svsure_lib.risk.scoring import Scorer
from svsure_lib.risk.search import golden_section

from .seeding import generator

# An estimator's probe is scaled by s (σ ÷ s)^power, where s is the RMS of the σ map.
POWERS = {"svsure": 1, "stationary": 0, "printed": 2}
ESTIMATORS = tuple(POWERS)
STEP = 0.01  # of the probe


def choose(ratios: np.ndarray, true: np.ndarray, estimate: np.ndarray) -> tuple[float, float]:
    """The ratio that minimises an estimated curve, and its excess true MSE in percent.

    One probe serves all λ, so both curves are smooth and a spline stands in between the samples.
    """

    def at(curve: np.ndarray) -> Callable[[float], float]:
        spline = CubicSpline(np.log(ratios), curve)
        return lambda ratio: spline(np.log(ratio))

    error = at(true)
    bounds = (ratios[0], ratios[-1])
    best, chosen = (golden_section(curve, bounds, 24) for curve in (error, at(estimate)))
    return chosen, 100 * (error(chosen) / error(best) - 1)


def measure(
    seed: int,
    q: float,
    snr: float,
    repeats: int,
    theta: float = 150.0,
    floor: float = 0.1,
    points: int = 7,
    probes: int = 1,
    estimators: Sequence[str] = ESTIMATORS,
) -> xr.Dataset:
    """The true and estimated MSE of the operator, and the λ that each estimator chooses.

    ``q``, ``snr`` and ``floor`` set the σ map, and ``theta`` the operator. λ takes ``points``
    values around the one that is best for the ``repeats`` noise draws together. Each estimate is
    averaged over 1, 2, ... ``probes`` Gaussian probes.
    """
    truth = phantoms.brain()
    rng = generator(seed, q, snr, theta, floor)
    sigma = phantoms.noise_map(truth, q, snr, floor=floor)
    copies = rng.normal(truth, sigma, (repeats, *truth.shape))
    operator = partial(regularize, sigma=sigma, theta=theta)
    variance = np.mean(sigma**2)

    def errors(outputs: list[np.ndarray]) -> np.ndarray:
        return np.mean((outputs - truth) ** 2, axis=(1, 2))

    lam = golden_section(
        lambda lam: errors([operator(y, lam) for y in copies]).sum(), (0.3, 15), 12
    )
    ratios = np.geomspace(1 / 8, 8, points)
    true = []
    estimates = []
    for noisy in copies:
        outputs = [operator(noisy, each) for each in lam * ratios]
        true.append(errors(outputs))
        for probe_seed, name in product(rng.integers(2**32, size=probes), estimators):
            noise = Covariance.of(variance**0.5 * (sigma / variance**0.5) ** POWERS[name])
            (probe,) = one = Probes(noisy, noise, draw_seeds(1, probe_seed), STEP, kind="gaussian")
            scorer = Scorer(one, as_mask(None, noisy))
            change = 0
            for each, output in zip(lam * ratios, outputs, strict=True):
                # The change at the last λ is a good first guess of the change at this one.
                change = operator(probe.moved, each, start=output + change) - output
                risk = scorer.risk(output, [scorer.traces(probe, change)])
                # All three subtract the true mean variance; only their probes differ.
                estimates.append(risk.mse + risk.input_mse - variance)

    counts = np.arange(1, probes + 1)
    labels = {
        "repeat": range(repeats),
        "probes": counts,
        "estimator": [*estimators],
        "ratio": ratios,
    }
    single = xr.DataArray(np.reshape(estimates, (repeats, probes, -1, points)), labels)
    estimate = (single.cumsum("probes") / single.probes).transpose(..., "probes", "ratio")
    found = xr.Dataset({"lam": lam, "true_mse": (("repeat", "ratio"), true), "estimate": estimate})
    found["chosen"], found["loss"] = xr.apply_ufunc(
        partial(choose, ratios),
        found.true_mse,
        estimate,
        input_core_dims=[["ratio"]] * 2,
        output_core_dims=[[], []],
        vectorize=True,
    )
    return found
