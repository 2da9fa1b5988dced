"""States the error of a result: in its subject, in the whole, and at each pixel."""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import ndimage

from svsure_lib._base.dct import block_size
from svsure_lib.noise.model import Noise
from svsure_lib.risk.estimate import warn_if_impossible

from .result import Denoised
from .tiles import Blended

MAP_ERROR = 0.35  # the relative standard error of the mean of std², on the validation set
EXTREMES = (0.05, 0.95)  # the quantiles that stand for the darkest pixels and the brightest
AIR = 2.0  # in σ: a pixel within this of the background's level is background
# A subject needs so many pixels that lie in squares of this side, which hot pixels do not.
SMALLEST_SUBJECT, SOLID = 100, 3
STRENGTHS = np.arange(1, 8) / 5  # at which the risk curve is drawn


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """|a − b|, rounded to single precision, since a large series has little memory to spare."""
    return np.abs(np.subtract(a, b, out=np.empty(a.shape, "c8" if np.iscomplexobj(a) else "f4")))


def subject_of(image: np.ndarray, sigma: np.ndarray, is_sequence: bool) -> np.ndarray:
    """The noisy pixels of a denoised image that stand out from its background, at least at times.

    The background is the darkest level; or the brightest, if the border is nearer to that, as in
    bright-field microscopy. If too few pixels stand out, every noisy pixel is the subject.
    """
    noisy = sigma > 0
    time = (0,) * is_sequence
    square = block_size(noisy.shape[is_sequence:], SOLID, 1)
    border = noisy & ~ndimage.grey_erosion(noisy.any(axis=time), square, mode="constant")
    brightness = np.abs(image) if np.iscomplexobj(image) else image
    extremes = np.quantile(brightness[noisy], EXTREMES, overwrite_input=True)
    background = extremes[np.abs(extremes - np.median(brightness[border])).argmin()]
    subject = np.any(noisy & (_distance(brightness, background) / AIR > sigma), axis=time)
    is_large = ndimage.grey_opening(subject, square).sum() >= SMALLEST_SUBJECT
    return noisy & subject if is_large else noisy


def _combined(
    sure: np.ndarray, of_sure: np.ndarray, mapped: np.ndarray, sensitivity: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The error of each region and its standard error, from SURE and from the error map.

    Each is weighted by its precision. A σ that is too high lowers both, so their standard errors
    add linearly. All figures are ÷ the noise's variance.

    Parameters
    ----------
    sure, of_sure
        SURE, and its standard error.
    mapped
        The mean of the error map.
    sensitivity
        How far the uncertainty of σ² moves SURE: that uncertainty × the energy that was removed.
    """
    of_map = MAP_ERROR * mapped
    weight = of_map**2 / (of_map**2 + of_sure**2)
    left = mapped + weight * (np.maximum(sure, 0) - mapped)
    # An unsure σ is usually too low. Noise hides in detail, which is also where error is left.
    unseen = sensitivity * left
    return left + unseen, np.hypot(of_map + weight * (of_sure - of_map), unseen)


def _curve(left: float, removed: float, stderr: float) -> xr.DataArray:
    """The risk of y + t (blend − y): a parabola in t, of which we know two points and the bend."""
    values = 1 + STRENGTHS * (left - 1 + (STRENGTHS - 1) * removed)
    labels = {"strength": STRENGTHS, "stderr": ("strength", np.full(len(values), stderr))}
    return xr.DataArray(values, labels, "strength")


def assessed(
    best: Blended, values: np.ndarray, model: Noise, is_stated: bool, is_sequence: bool
) -> Denoised:
    """The result for these noisy ``values``. Its risk is the mean over the pixels with noise.

    The subject and the background are assessed apart, since a σ that is wrong in one says nothing
    of the other. The error map is scaled to agree with each. If σ ``is_stated``, the risk is SURE.
    """
    subject = subject_of(best.image, model.sigma, is_sequence)
    regions = [each for each in (subject, (model.sigma > 0) & ~subject) if each.any()]
    of_noise, *sums = np.array(
        [
            [each.sum(dtype=float, where=region) for region in regions]
            for each in (*best.maps, _distance(values, best.image) ** 2)
        ]
    )
    mapped, kept, removed = sums / of_noise + 1e-12
    fractions = of_noise / of_noise.sum()
    whole = best.risk.scaled(best.risk.input_mse**-0.5)
    sure = removed + 2 * kept
    sure += whole.mse - fractions @ sure  # which counts all the probes, and the fit of the weights
    sensitivity = min(model.uncertainty, 1) * removed
    of_sure = np.hypot(whole.stderr / fractions**0.5, sensitivity)
    left, stderr = _combined(sure, of_sure, mapped, sensitivity)
    if is_stated:
        warn_if_impossible(whole)
    else:
        # Unlike a ratio of errors, an error is no surer than σ² is.
        of_whole = max(fractions @ stderr, model.uncertainty * (fractions @ left))
        whole = replace(whole, mse=float(fractions @ left), stderr=float(of_whole))
    is_known = model.is_measured and not whole.is_impossible
    _, error_map, _ = best.maps
    variance = error_map * np.select(regions, (left / mapped).astype("f4"))
    return Denoised(
        image=best.image,
        risk=whole.scaled(best.risk.input_mse**0.5),
        noise=model,
        shares=best.weights,
        curve=_curve(whole.mse, fractions @ removed, whole.stderr),
        unbiased=False,
        std=np.sqrt(variance, out=variance),
        error_left=float(left[0]) if model.is_measured else 1.0,
        error_left_stderr=float(stderr[0]) if is_known else np.inf,
    )
