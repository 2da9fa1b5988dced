"""From an area for each frame, each with its error, to a curve and its range."""

import numpy as np

from svsure_lib.kriging import GaussianProcess, matern

LENGTHS = np.geomspace(0.03, 3, 12)  # from a frame of a hundred to a sine wave
VARIANCES = np.geomspace(0.05, 20, 14)  # of the curve ÷ that of the measurements
OPEN_PENALTY = 6.0  # of deviance, for a curve that does not close, since most do
DRAWS = 1000  # which give a standard error to 2%
JITTER = 1e-12  # keeps a smooth curve's covariance positive definite


def krige_curve(values: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean and covariance of the curve behind evenly spaced ``values``.

    ``noise`` is the covariance of their errors. The kernel is Matérn's, periodic or not, with
    the length scale and variance that maximise the marginal likelihood.
    """
    count = len(values)
    centred = values - values.mean()
    variance = max(values.var(), noise.diagonal().mean())
    lag = np.pi * np.abs(np.subtract.outer(np.arange(count), np.arange(count))) / count
    priors = (
        (variance * (size * shape + 1), penalty)  # the 1 is for the unknown mean
        for distance, penalty in ((np.sin(lag), 0), (lag, OPEN_PENALTY))
        for shape in matern(distance / LENGTHS[:, None, None])
        for size in VARIANCES
    )
    prior, _ = min(priors, key=lambda p: GaussianProcess(p[0] + noise, centred).deviance() + p[1])
    mean, explained = GaussianProcess(prior + noise, centred).predict(prior)
    return values.mean() + mean, prior - explained.T @ explained


def range_stderr(curve: np.ndarray, covariance: np.ndarray) -> float:
    """The RMS error of largest − smallest, over Gaussian draws with this mean and covariance."""
    draws = np.random.default_rng(0).multivariate_normal(
        curve, covariance + JITTER * np.eye(len(curve)), DRAWS, method="cholesky"
    )
    return float(np.sqrt(np.mean((np.ptp(draws, axis=1) - np.ptp(curve)) ** 2)))
