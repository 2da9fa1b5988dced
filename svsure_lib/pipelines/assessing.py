"""Tests a result against what was removed from it, and states its error."""

from dataclasses import replace

import numpy as np
import xarray as xr

from svsure_lib._base.dct import plane_axes
from svsure_lib._base.tiles import boxes, counts_for
from svsure_lib.noise.laws import Gaussian
from svsure_lib.noise.model import Noise
from svsure_lib.noise.periodogram import in_peaks
from svsure_lib.risk.estimate import Risk, warn_if_impossible

from .result import Denoised
from .tiles import Blended

MAP_ERROR = 0.35  # the relative standard error of the mean of std², on the validation set
MOST_IN_PEAKS = 0.05  # of the removed energy. Harmless results hold next to none there.
TESTED_VALUES = 2**22  # at once, since that test holds several copies of them
DARKEST = 0.05  # the quantile that stands for the darkest pixels
AIR, LEAST_SUBJECT = 2.0, 0.05  # air is within 2σ of the darkest, unless that leaves under 5%
STRENGTHS = np.arange(1, 8) / 5  # at which the risk curve is drawn


def _holds_a_pattern(removed: np.ndarray, sigma: np.ndarray) -> bool:
    """Whether what was removed has narrow peaks in its spectrum, which noise never has."""
    excess = 0.0
    for box in boxes(sigma.shape, counts_for(sigma.shape, TESTED_VALUES)):
        whitened = removed[box].real / np.where(sigma[box] > 0, sigma[box], np.nan)
        stack = np.moveaxis(whitened, plane_axes(sigma.shape), (-2, -1))
        excess += in_peaks(stack) * np.count_nonzero(sigma[box])
        excess -= MOST_IN_PEAKS * np.nansum(whitened**2)
    return excess > 0


def subject_of(image: np.ndarray, sigma: np.ndarray, is_sequence: bool) -> np.ndarray:
    """The noisy pixels of a denoised image that stand above its darkest, at least at some time."""
    noisy = sigma > 0
    brightness = np.abs(image) if np.iscomplexobj(image) else image
    darkest = np.quantile(brightness[noisy], DARKEST, overwrite_input=True)
    above = noisy & (brightness > AIR * sigma + darkest)
    bright = noisy & np.any(above, axis=(0,) * is_sequence)
    return bright if bright.sum() >= LEAST_SUBJECT * noisy.sum() else noisy


def _curve(left: float, removed: float, stderr: float) -> xr.DataArray:
    """The risk of y + t (blend − y): a parabola in t, of which we know two points and the bend."""
    values = 1 + STRENGTHS * (left - 1 + (STRENGTHS - 1) * removed)
    labels = {"strength": STRENGTHS, "stderr": ("strength", np.full(len(values), stderr))}
    return xr.DataArray(values, labels, "strength")


def assessed(
    best: Blended, values: np.ndarray, model: Noise, is_stated: bool, is_sequence: bool
) -> Denoised:
    """The result with its error, whose risk is the mean over the noisy pixels.

    There are two estimates of that error. One is SURE, which an error in σ² moves in proportion to
    the energy that was removed: often by more than the error itself. The other is the mean of the
    error map, which it moves only in proportion to itself. Each is weighted by its precision.

    Unless the caller ``is_stated`` to know σ, a result that refutes the noise model is dropped,
    and ``values`` come back as they were. All figures below are ÷ the noise's variance.
    """
    noisy = model.sigma > 0
    uncertainty = model.uncertainty
    unit = best.risk.input_mse
    removed = np.subtract(values, best.image, np.zeros_like(values), where=noisy)
    sure = best.risk.scaled(unit**-0.5)
    energy = np.vdot(removed, removed).real / noisy.sum() / unit
    if not is_stated and (sure.shows_harm or _holds_a_pattern(removed, model.sigma)):
        shown = best.noise_variance * min(energy, 1)  # most of what was removed was the noise
        best = Blended(values, shown, shown, best.risk, 0 * best.weights)
        sure = Risk(min(energy, 1), 0.0, 0.0, 1.0)
        energy = 0.0
        uncertainty = np.inf
        model = replace(model, law=Gaussian())  # or a bias would be removed with the refuted σ
    del removed  # a large series has little memory to spare
    bounded = min(uncertainty, 1)
    mapped = best.variance[noisy].mean() / unit + 1e-12
    of_sure = np.hypot(sure.stderr, bounded * energy)
    of_map = MAP_ERROR * mapped
    weight = of_map**2 / (of_map**2 + of_sure**2)
    left = mapped + weight * (max(sure.mse, 0) - mapped)
    # An unsure σ is usually too low. Noise hides in detail, which is also where error is left.
    unseen = bounded * energy * left
    paired = np.hypot(weight**0.5 * of_sure, unseen)
    subject = subject_of(best.image, model.sigma, is_sequence)
    variance = best.variance * float((left + unseen) / mapped)
    in_subject, before = (
        each.sum(dtype=float, where=subject) for each in (variance, best.noise_variance)
    )
    error_left = float(in_subject / before)
    # The subject's error is a multiple of the whole image's, and so is its standard error.
    subject_stderr = paired * (error_left / (left + unseen))
    if is_stated:
        risk = replace(sure, stderr=float(of_sure))
        warn_if_impossible(risk)
    else:
        stderr = np.hypot(paired, uncertainty * left) if uncertainty < np.inf else np.inf
        risk = replace(sure, mse=float(left + unseen), stderr=float(stderr))
    return Denoised(
        image=best.image,
        risk=risk.scaled(unit**0.5),
        noise=replace(model, uncertainty=uncertainty),
        shares=best.weights,
        curve=_curve(risk.mse, energy, risk.stderr),
        unbiased=False,
        std=np.sqrt(variance, out=variance),
        error_left=error_left,
        error_left_stderr=float(subject_stderr) if uncertainty < np.inf else np.inf,
    )
