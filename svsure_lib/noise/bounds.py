"""Upper bounds on the noise that need no model of the anatomy.

Adding any signal to Gaussian noise can only make small values rarer (Anderson, 1955). So the
smallest responses of a linear filter bound the noise, whatever the image shows. Small filters fit
between dense details, and the Fourier transform puts a periodic pattern into a few frequencies.
Stacks are (..., row, column), with NaN where they are not to be looked at.
"""

import numpy as np
from scipy import ndimage, special

from svsure_lib._base.arrays import lattice_step, rms

from .correlation import Correlation
from .covariance import Covariance
from .laws import Gaussian
from .model import LEAST_UNCERTAINTY, Noise
from .periodogram import windowed_transform

# Each filter is also applied transposed.
NEIGHBOURS, TWO_APART = np.array([[1, -1]]), np.array([[1, 0, -1]])
CHEQUER = NEIGHBOURS.T * NEIGHBOURS
SMALL_FILTERS = NEIGHBOURS, TWO_APART, CHEQUER
# A difference of sums is nearly Gaussian, even where most single pixels have caught no photon.
TWO_BLOCKS = np.kron(NEIGHBOURS, np.ones((3, 3)))
BANDS = (0.12, 0.35, 1.0)  # the edges of two bands, in cycles a pixel
FEWEST_VALUES, SAMPLED_VALUES = 12, 2**13  # of a filter: to say anything, and to say enough
REPEATS, MOST_LEVELS = 4, 256  # with rarer or more values, few neighbours are equal by chance
FIRST_QUANTILE, CLIP = 0.3, 2.0  # where σ-clipping starts, above most ties; and how many σ it keeps
ROUNDS = 5  # of clipping, by which it has settled
CLIPPED_RMS = 0.88  # of a unit Gaussian that is clipped there
FAINTEST_GAIN = 0.1  # of a filter for the model's noise, below which the model is not precise
FEW_STEPS = 1.5  # of rounding. A smaller σ is that of a count or two, which is far from Gaussian.
AGREEMENT = 1.25  # between the σ of two filters, for the noise to count as white


def narrowest_scale(values: np.ndarray) -> float:
    """The σ of the narrowest Gaussian among some values, by σ-clipping from the smallest."""
    sizes = np.abs(values[np.isfinite(values)])
    sizes = sizes[:: 1 + sizes.size // SAMPLED_VALUES]
    if sizes.size < FEWEST_VALUES:
        return np.inf
    fraction = max(FIRST_QUANTILE, FEWEST_VALUES / 2 / sizes.size)
    sigma = np.quantile(sizes, fraction) / special.ndtri(0.5 + fraction / 2)
    for _ in range(ROUNDS):
        sigma = np.sqrt(np.mean(sizes[sizes <= CLIP * sigma] ** 2)) / CLIPPED_RMS
    return float(sigma)


def _steps(stack: np.ndarray) -> np.ndarray:
    """At each pixel, the gap between the values that it could have taken, or 0.

    Counts that went through a curve, such as a gamma or a logarithm, are rounded unevenly.
    """
    seen = stack[np.isfinite(stack)]
    levels = np.unique(seen[:: 1 + seen.size // SAMPLED_VALUES])
    if 2 < len(levels) <= min(MOST_LEVELS, seen.size / REPEATS):
        return np.interp(stack, levels, np.gradient(levels))
    return np.broadcast_to(lattice_step(seen), stack.shape)


def filter_bounds(stack: np.ndarray, noise: Covariance, *filters: np.ndarray) -> list[float]:
    """For each small filter, the most by which σ could be multiplied, given its responses.

    Each response is divided by the standard deviation that this ``noise`` predicts for it. The
    bound is the narrowest scale of those ratios, and infinite if there are too few.
    """
    variance = np.where(noise.sigma > 0, noise.sigma**2, np.nan)
    dither = np.random.default_rng(0).random(stack.shape)  # rounding makes pixels equal
    stack = stack + dither * _steps(stack)

    def responses(taps: np.ndarray) -> np.ndarray:
        taps = np.array(taps, ndmin=stack.ndim)
        weights = taps[taps != 0]
        places = np.argwhere(taps)
        gain = min(weights @ each.between(places) @ weights for _, each in noise.terms)
        gain = gain / len(weights) if gain > FAINTEST_GAIN * len(weights) else np.nan
        response = ndimage.correlate(stack, taps, mode="constant", cval=np.nan)
        return response / np.sqrt(gain * ndimage.correlate(variance, abs(taps)))

    return [narrowest_scale(np.array([responses(each), responses(each.T)])) for each in filters]


def allowed(stack: np.ndarray, noise: Covariance, *, in_blocks: bool = False) -> float:
    """The most by which this noise's σ could be multiplied, given all the small filters.

    Only the pixels that hold most of its variance are tested, and not those that may be equal in
    spite of noise: by saturation, by rounding, or for want of photons. With ``in_blocks``, the last
    are tested too, by sums, which also respond to noise that is too smooth for the small filters.
    """
    live = np.isfinite(stack)
    is_strong = noise.sigma > np.maximum(rms(noise.sigma[live]) / 2, FEW_STEPS * _steps(stack))
    is_lit = stack - np.nanmin(stack) > noise.sigma / 2
    is_unsaturated = stack < np.nanmax(stack)
    is_grey = is_lit & is_unsaturated  # a mask has no such pixel
    tested = noise.scaled(is_strong & (is_grey if is_grey.any() else is_lit))
    found = filter_bounds(stack, tested, *SMALL_FILTERS)
    if in_blocks and is_grey.any():
        found += filter_bounds(stack, noise.scaled(is_strong & is_unsaturated), TWO_BLOCKS)
    return min(found)


def white_noise(stack: np.ndarray) -> Noise:
    """Uniform white noise at the lowest bound. It counts as measured if two filters agree on it."""
    live = np.isfinite(stack)
    spectrum, radius = windowed_transform(stack)
    unit = Covariance.of(np.ones(stack.shape))
    near, apart, chequer = filter_bounds(stack, unit, *SMALL_FILTERS)
    bands = [
        narrowest_scale(2**0.5 * spectrum.real[:, np.digitize(radius, BANDS) == k]) for k in (1, 2)
    ]
    pairs = np.array([(near, chequer), (apart, chequer), bands])
    if (lowest := pairs.min()) == np.inf:
        raise ValueError("cannot estimate the noise: too few pixels were measured; give sigma")
    error = 2 / np.sqrt(live.sum())
    is_rounding = lowest <= np.median(_steps(stack)[live])  # which shows nothing of the noise
    if is_rounding or pairs.max(axis=1).min() > (AGREEMENT + error) * lowest:
        return Noise.unmeasured(0.0 * live)
    return Noise(
        lowest * live,
        Correlation.white(3),
        float(np.hypot(LEAST_UNCERTAINTY, 2 * error)),
        law=Gaussian(),
    )
