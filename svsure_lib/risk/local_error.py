"""The error of a blend at each pixel, from the probe that scored it."""

import numpy as np

from svsure_lib._base.smoothing import smooth

from .blending import Blend, memberships

NEAR, FAR = {2: 1.2, 3: 0.7}, {2: 24, 3: 14}  # the widths of averages, by the axes of space
KNOTS = (0.001, 0.01, 0.1, 1.0)  # the result's finest detail ÷ σ², from empty regions to edges


def local_variance(
    best: Blend, sigma: np.ndarray, space: np.ndarray, bias_weight: float
) -> np.ndarray:
    """Each pixel's expected squared error: the noise that passed, and a squared bias.

    The first is diag J Σ Jᵀ. The whole error of an optimal denoiser is the posterior variance
    diag J Σ (Tweedie), so the difference is its squared bias. One probe gives the posterior
    variance very noisily, so it is averaged far and wide, over pixels with as much detail.

    Parameters
    ----------
    best, sigma
        The blend, and the standard deviation of its input's noise.
    space
        1 for each axis of space, and 0 for one along which images follow each other. Those images
        share one map of the error ÷ σ².
    bias_weight
        The fraction of that squared bias which counts.
    """
    single = "c8" if np.iscomplexobj(best.image) else "f4"
    probe, response, image = (
        ((sigma > 0) * each).astype(single) for each in (best.probe, best.response, best.image)
    )
    variance = np.square(sigma, dtype="f4")
    near, far = NEAR[space.sum()], FAR[space.sum()]

    def pooled(energy: np.ndarray) -> np.ndarray:
        return energy.real.sum(axis=(0,) * (not space[0]), keepdims=True)

    def fraction(energy: np.ndarray, weight: np.ndarray | float, width: float) -> np.ndarray:
        sums = (smooth(weight * each, width * space) for each in (energy, of_noise))
        return np.maximum(next(sums), 0) / (next(sums) + 1e-20)

    of_noise = pooled(variance)
    products = pooled(probe.conj() * response)
    detail = smooth(pooled(np.abs(image - smooth(image, space)) ** 2), space) / (of_noise + 1e-12)
    posterior = sum(alike * fraction(products, alike, far) for alike in memberships(detail, KNOTS))
    # Where a spot is being faded in, the slope is far steeper than any noise that can pass.
    passed = np.minimum(np.abs(response) ** 2, np.abs(probe) ** 2 + variance)
    passed = fraction(pooled(passed), 1.0, near)
    return (passed + bias_weight * (posterior - passed)) * sigma**2
