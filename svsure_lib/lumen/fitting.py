"""Fit the model to the pixels of all the frames at once, as a hierarchical model.

A frame's parameters are a mean over the cycle, plus a trend with the vessel's size, plus a
deviation of its own. The variances of those deviations are fitted too, so what stays the same is
measured from all the frames. The size and the centre are free in each frame.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import linalg, ndimage

from svsure_lib.noise.laws import Magnitude

from .model import NUDGE, RAYS, Model

# Prior standard deviations of each field: of its mean round the vessel, of its other harmonics,
# and of both their trends. Lengths are in logarithms, and levels in units of the edge's contrast.
# A trend is a slope against the logarithm of the radius.
PRIORS = {
    "radius": (10, 0.1, 1e-6, 0.3),
    "blur": (0.5, 0.1, 0.05, 0.05),
    "thickness": (0.4, 0.15, 0.6, 0.2),
    "blood": (10, 0.05, 10, 0.3),
    "flow": (0.2, 0.1, 10, 0.5),
    "wall": (1, 0.04, 0.2, 0.2),
    "tissue": (10, 0.3, 0.5, 0.5),
    "ringing": (0.15, 0, 1e-4, 0),
    "bluntness": (0.5, 0, 1e-4, 0),
    "row": (1e3, 0, 1e-6, 0),
    "column": (1e3, 0, 1e-6, 0),
}
THINNING = -0.4  # the prior trend of the thickness: −1 for a thin wall that keeps its area
USUAL_CHANGE = 1 / 30  # of the log radius, which turns a trend's prior into a first deviation
FREE = 100.0  # the variance of the size and the centre from frame to frame: far beyond any
HELD = 1e-4  # the prior standard deviation of a parameter that is not to move
VARIANCES = (1e-8, 0.1)  # the range of a fitted variance, within which the posterior is stable
RIGID = ("blur", "ringing", "bluntness")  # fields whose variance is not fitted
# The longest steps over which the model is nearly linear.
STEPS = {"radius": 0.1, "blur": 0.3, "thickness": 0.3, "bluntness": 0.4, "row": 1, "column": 1}
CHANCE = 2.0  # times its variance, up to which a squared mean residual is put down to noise
PERSISTENCE = 10.0  # an error that is in every frame does not average out, so counts this often
LAGS = 2  # pixels, or blurs if they are wider, within which the noise may be correlated
MOST_LAG_ONE = 0.45  # noise that reaches only the next frame cannot exceed a half
OFF_THE_FLOOR = 2.5  # the SNR below which a larger σ and a brighter tissue look alike
QUIETEST = 0.003  # of the contrast: the model is no better than this, even with no noise
RICIAN = Magnitude()


@dataclass(frozen=True, eq=False)
class Fit:
    """The state of a fit to ``frames``, whose edge has a contrast of about 1."""

    model: Model
    frames: np.ndarray
    places: np.ndarray  # of all the pixels of a frame
    parameters: np.ndarray  # (frame, parameter)
    expected: np.ndarray  # (mean or trend, parameter) prior means
    priors: np.ndarray  # (mean or trend, parameter) prior standard deviations
    variances: np.ndarray  # of each parameter's deviations
    size: np.ndarray  # the log radius that the trends follow
    pixels: Any = None  # (frame, pixel) indices of those fitted, which `within` chooses
    weights: np.ndarray | float = 1.0  # of their residuals
    sigma: float = 0.2  # in the median frame
    inflation: float = 1.0  # the factor by which correlated noise raises the variance of a size
    lag_one: float = 0.0  # the correlation between the errors of successive sizes
    is_magnitude: bool = False

    @classmethod
    def starting(cls, model: Model, frames: np.ndarray, places: np.ndarray, at: np.ndarray) -> Self:
        """With the parameters ``at``, and priors that are centred on their means."""
        table = np.transpose([PRIORS[name] for name in model.names])
        priors = np.where(model.harmonics == 0, table[::2], table[1::2])
        expected = [at.mean(axis=0) * (model.harmonics == 0), THINNING * model.mean_of("thickness")]
        variances = (USUAL_CHANGE * priors[1]) ** 2
        variances[[0, -2, -1]] = FREE
        return cls(model, frames, places, at, np.array(expected), priors, variances, 0 * at[:, 0])

    def typical(self, name: str) -> float:
        """A field's mean, round the vessel and over the frames."""
        return self.model.field(name, self.parameters).mean()

    def holding(self, name: str, length: float) -> Self:
        """With one of the lengths fixed, all round the vessel and in every frame."""
        is_held = self.model.names == name
        held = np.log(length) * self.model.mean_of(name)
        return replace(
            self,
            parameters=np.where(is_held, held, self.parameters),
            expected=np.where(is_held, np.outer([1, 0], held), self.expected),
            priors=np.where(is_held, HELD, self.priors),
        )

    def within(self, inwards: float, outwards: float) -> Self:
        """Fitted to a band about each outline, which has as many pixels in every frame."""
        depth = self.model.band(self.parameters, self.places).depth
        beyond = np.maximum(depth - inwards, -outwards - depth)
        count = np.sum(beyond < 0) // len(depth)
        return replace(self, pixels=np.argsort(beyond, stable=True)[:, :count], weights=1.0)

    @property
    def observed(self) -> np.ndarray:
        """The (frame, pixel) values that are fitted."""
        return np.take_along_axis(self.frames.reshape(len(self.frames), -1), self.pixels, 1)

    def predicted(self) -> tuple[np.ndarray, np.ndarray]:
        """Their expected values, and the Jacobian of those."""
        values, jacobian = self.model.image(self.parameters, self.places[self.pixels])
        if self.is_magnitude:
            values, above = RICIAN.mean(np.array([values, values + NUDGE]), self.sigma)
            jacobian *= (above - values)[..., None] / NUDGE
        return values, jacobian

    def reweighted(self) -> Self:
        """With less weight on places whose residual keeps its sign from frame to frame.

        Such a place holds something else, like a neighbouring vessel, and must not bend the fit.
        """
        ray, depth, _ = self.model.band(self.parameters, self.places[self.pixels])
        sectors = int(np.pi * self.typical("radius"))  # each is 2 pixels long
        cells = ray * sectors // len(RAYS), (depth - depth.min()).astype(int)
        sums, counts = np.zeros((2, sectors, cells[1].max() + 1))
        np.add.at(sums, cells, (self.observed - self.predicted()[0]) / self.sigma)
        np.add.at(counts, cells, 1)
        excess = (sums**2 - CHANCE * counts) / np.maximum(counts, 1) ** 2
        excess = ndimage.gaussian_filter(excess, 1, mode=("wrap", "nearest"))
        return replace(self, weights=(1 + PERSISTENCE * np.maximum(excess, 0)[cells]) ** -0.5)

    def improved(self, steps: int) -> "Fit":
        """After some steps of the Gauss–Newton method."""
        return Posterior(self).step().improved(steps - 1) if steps else self


class Posterior:
    """The exact Gaussian posterior of the model, linearised at a fit.

    Attributes
    ----------
    best
        The (frame, parameter) posterior mean.
    own
        Each frame's posterior covariance, given the mean over the cycle and the trend.
    sigmas
        The RMS residual of each frame, off the floor of a magnitude.
    """

    def __init__(self, fit: Fit) -> None:
        values, jacobian = fit.predicted()
        weights = np.broadcast_to(fit.weights, values.shape)
        scales = weights / RICIAN.spread(values, fit.sigma) if fit.is_magnitude else weights
        self.fit = fit
        self.residuals = scales * (fit.observed - values)
        is_seen = (values > OFF_THE_FLOOR * fit.sigma) | (not fit.is_magnitude)
        squares, count = np.sum([self.residuals**2, weights**2], axis=2, where=is_seen)
        self.sigmas = np.sqrt(squares / np.maximum(count, 1))
        jacobian *= scales[..., None]
        variance = fit.inflation * fit.sigma**2
        information = jacobian.mT @ jacobian / variance
        scores = (
            self.residuals[:, None] @ jacobian / variance + fit.parameters[:, None] @ information
        )
        self.own = np.linalg.inv(information + np.diag(1 / fit.variances))
        self.influence = (jacobian @ self.own[..., :1])[..., 0]  # of each pixel on the size
        # How a frame's parameters follow what the mean and the trend predict for them.
        self.follows = self.own / fit.variances
        self.freedom = 1 - np.einsum("tii->i", self.follows) / len(values)  # in a frame
        # Akaike's criterion, to compare fits to the same pixels, is χ² plus this.
        self.penalty = 2 * len(values) * self.freedom.sum()
        self.design = np.vander(fit.size - fit.size.mean(), 2, increasing=True)
        blocks = np.einsum("ta,tb,tij->aibj", self.design, self.design, information @ self.follows)
        self.precision = blocks.reshape(fit.priors.size, -1) + np.diag(fit.priors.ravel() ** -2.0)
        score = self.design.T @ (scores @ self.follows)[:, 0] + fit.expected / fit.priors**2
        self.shared = self.design @ np.linalg.solve(self.precision, score.ravel()).reshape(2, -1)
        self.best = np.einsum("tij,tj->ti", self.own, scores[:, 0] + self.shared / fit.variances)

    def step(self) -> Fit:
        """The fit, moved towards the posterior mean, with MacKay's (1992) update of the variances.

        The harmonics of a field have one variance between them, and its mean has another.
        """
        fit = self.fit
        model = fit.model
        change = self.best - fit.parameters
        longest = [STEPS.get(name, np.inf) for name in model.names]
        change /= np.maximum(np.abs(change / longest).max(axis=1, keepdims=True), 1)
        is_mean = model.harmonics == 0
        alike = (model.names == model.names[:, None]) & (is_mean == is_mean[:, None])
        squares = np.sum((self.best - self.shared) ** 2, axis=0) / (len(change) - 2)
        fitted = np.clip(alike @ squares / (alike @ self.freedom + 1e-12), *VARIANCES)
        is_fixed = (fit.variances == FREE) | np.isin(model.names, RIGID)
        sigma = np.median(self.sigmas) / np.sqrt(1 - self.freedom.sum() / fit.pixels.shape[1])
        return replace(
            fit,
            parameters=fit.parameters + change,
            variances=np.where(is_fixed, fit.variances, fitted),
            sigma=max(sigma, QUIETEST),
        )

    def correlations(self) -> tuple[float, float]:
        """A fit's ``inflation`` and ``lag_one``, from what each residual adds to its frame's size.

        The first is a sandwich estimate: the sum of the products of nearby terms ÷ that of their
        squares. Both use differences between frames, which are free of any still anatomy.
        """
        terms = np.zeros(self.fit.frames.shape)
        np.put_along_axis(
            terms.reshape(len(terms), -1), self.fit.pixels, self.influence * self.residuals, 1
        )
        near = np.diff(terms, axis=0)
        far = terms[2:] - terms[:-2]
        side = 2 * round(LAGS * max(self.fit.typical("blur"), 1)) + 1
        products = near * ndimage.uniform_filter(near, side, axes=(1, 2)) * side**2
        variance = np.mean(near**2) + 1e-300
        lag_one = 1 - variance / max(np.mean(far**2), variance)
        return max(products.mean() / variance, 1), min(lag_one, MOST_LAG_ONE)

    def size_covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the errors in log radius: each frame's own, and those common to the frames."""
        stderrs = np.sqrt(self.own[:, 0, 0])
        rho = self.fit.lag_one
        lags = linalg.toeplitz(np.r_[1, rho, 0 * stderrs[2:]])
        links = (self.design[:, :, None] * self.follows[:, None, 0]).reshape(len(lags), -1)
        return (
            lags * np.outer(stderrs, stderrs),
            (1 + 2 * rho) * links @ np.linalg.solve(self.precision, links.T),
        )
