"""Gaussian-process regression, and its use to smooth every pixel of a sequence in time."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from svsure_lib._base.arrays import Image, as_float, is_labelled, with_labels
from svsure_lib.pod import as_frames

# From about one frame of fifty to a constant, and from interpolation to the mean of the frames.
LENGTHS, NUGGETS = np.geomspace(0.05, 3, 13), np.geomspace(1e-4, 100, 13)


@dataclass(frozen=True, eq=False)
class Prediction:
    """Predicted frames, and the standard deviation of each pixel's error."""

    image: Image
    std: Image


class GaussianProcess:
    """A Gaussian process with mean zero, conditioned on observations.

    This is algorithm 2.1 of Rasmussen and Williams (2006).

    Parameters
    ----------
    covariance
        The covariance K of the observations, with that of their noise.
    values
        The observations y: a vector, or a column for each of several processes.
    """

    def __init__(self, covariance: np.ndarray, values: np.ndarray) -> None:
        self.root = np.linalg.cholesky(covariance)
        self.whitened = linalg.solve_triangular(self.root, values, lower=True)

    def deviance(self, scale: float = 1.0) -> float:
        """−2 log marginal likelihood, less a constant, if the covariance is ``scale`` times K."""
        return np.sum(self.whitened**2 / scale + np.log(scale * self.root.diagonal() ** 2))

    def predict(self, cross: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean kᵀK⁻¹y, and a matrix V for which VᵀV = kᵀK⁻¹k.

        ``cross`` is the (observation, prediction) covariance k. The posterior covariance is the
        prior one less VᵀV.
        """
        explained = linalg.solve_triangular(self.root, cross, lower=True)
        return explained.T @ self.whitened, explained


def matern(distance: np.ndarray) -> np.ndarray:
    """Matérn's 5/2 correlation, (1 + d + d²/3) exp(−d), at the scaled distance d."""
    return (1 + distance + distance**2 / 3) * np.exp(-distance)


def kernel(a: np.ndarray, b: np.ndarray, length: float, period: float | None) -> np.ndarray:
    r"""The correlation between each time in ``a`` and each in ``b``.

    With a period :math:`P` it is :math:`\exp(-\sin^2(\pi (a - b)/P)/\ell^2)`. With ``None`` it is
    :math:`\exp(-(a - b)^2/\ell^2)`, and :math:`\ell` is in the units of time.

    Examples
    --------
    >>> sv.kriging.kernel(np.zeros(1), np.array([0, 0.5, 1]), length=1, period=1).round(2)
    array([[1.  , 0.37, 1.  ]])
    """
    lag = np.subtract.outer(a, b)
    distance = lag if period is None else np.sin(np.pi * lag / period)
    return np.exp(-((distance / length) ** 2))


def weights(
    times: np.ndarray, at: np.ndarray, length: float, nugget: float, period: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """The (at, times) weights of ordinary kriging, and the variance left, for a unit process.

    The process has an unknown constant mean, so the weights of each prediction add up to 1.

    Examples
    --------
    >>> sv.kriging.weights(np.array([0.0, 1.0]), np.array([0.5]), 1, 0.1, None)[0]
    array([[0.5, 0.5]])
    """
    if not (length > 0 and nugget > 0 and (period is None or period > 0)):
        raise ValueError("length, nugget and period must be positive")
    identity = np.eye(len(times))
    process = GaussianProcess(kernel(times, times, length, period) + nugget * identity, identity)
    simple, explained = process.predict(kernel(times, at, length, period))
    to_mean = process.predict(np.ones(len(times)))[0]
    missing = 1 - simple.sum(axis=1)
    variance = 1 - np.sum(explained**2, axis=0) + missing**2 / to_mean.sum()
    return simple + np.outer(missing, to_mean / to_mean.sum()), np.clip(variance, 0, None)


def as_times(times: ArrayLike, count: int) -> np.ndarray:
    """One finite time for each frame."""
    values = as_float(times, "times")
    if values.shape != (count,):
        raise ValueError(f"there are {count} frames but times has shape {values.shape}")
    return values


def labelled_at(values: np.ndarray, like: Image, at: np.ndarray) -> Image:
    """Frames at new times, labelled like the sequence that they were predicted from."""
    if not is_labelled(like):
        return values
    time = like.dims[0]
    return with_labels(values, like.isel({time: 0}, drop=True).expand_dims({time: at}))


def best_settings(
    frames: np.ndarray,
    times: np.ndarray,
    period: float | None,
    length: float | None,
    nugget: float | None,
) -> tuple[float, float]:
    """The length and nugget, unless given, with the lowest squared error over all the pixels.

    That error is estimated by generalised cross-validation, which needs no σ.
    """
    scale = np.ptp(times) / np.pi if period is None else 1
    centred = (frames - frames.mean(axis=0)).reshape(len(frames), -1)
    products = centred @ centred.T

    def error(settings: tuple[float, float]) -> float:
        rest = np.eye(len(times)) - weights(times, times, *settings, period)[0]
        return np.sum(rest @ products * rest) / np.trace(rest) ** 2

    lengths = scale * LENGTHS if length is None else [length]
    return min(product(lengths, NUGGETS if nugget is None else [nugget]), key=error)


def krige(
    frames: Image,
    times: ArrayLike,
    *,
    period: float | None,
    length: float | None = None,
    nugget: float | None = None,
    at: ArrayLike | None = None,
) -> Prediction:
    """Smooth each pixel in time, and predict it at any time.

    Parameters
    ----------
    frames
        The sequence, with time on axis 0.
    times
        The time of each frame, evenly spaced or not.
    period
        The length of a cycle, in the same units; ``None`` for a kernel that is not periodic.
    length
        The length scale of :func:`kernel`. By default, chosen by cross-validation.
    nugget
        The variance of the noise ÷ that of the signal, chosen likewise.
        Each pixel's signal variance, which scales its ``std``, is fitted too.
    at
        The times to predict. By default, those of the frames.

    Examples
    --------
    >>> times = np.arange(40) / 40
    >>> frames = np.sin(2 * np.pi * times)[:, None] + sv.Noise(0.2).sample((40, 500))
    >>> print(f"{sv.kriging.krige(frames, times, period=1, at=[0.25]).image.mean():.1f}")
    1.0

    References
    ----------
    Rasmussen and Williams (2006), *Gaussian Processes for Machine Learning*, chapter 2.
    """
    values = as_frames(frames)
    known = as_times(times, len(values))
    wanted = known if at is None else as_float(at, "at").ravel()
    if length is None or nugget is None:
        length, nugget = best_settings(values, known, period, length, nugget)
    matrix, variance = weights(known, wanted, length, nugget, period)
    residual = values - np.tensordot(weights(known, known, length, nugget, period)[0], values, 1)
    signal = np.sum((values - values.mean(axis=0)) * residual, axis=0) / nugget / (len(known) - 1)
    outputs = np.tensordot(matrix, values, 1), np.sqrt(np.multiply.outer(variance, np.abs(signal)))
    if at is None:
        return Prediction(*(with_labels(output, frames) for output in outputs))
    return Prediction(*(labelled_at(output, frames, wanted) for output in outputs))
