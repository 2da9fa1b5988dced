"""The error of a blend at each pixel, from the probe that scored it."""

import numpy as np

from svsure_lib._base.smoothing import smooth

from .blending import Blend, memberships

# Fitted to the validation sets. The first two total 1, as an untouched pixel has the error σ².
PASSED, POSTERIOR, LOST = 0.85, 0.15, 2.4
NEAR, FAR = {2: 1.2, 3: 0.7}, {2: 24, 3: 14}  # the widths of averages, by the axes of space
KNOTS = (0.001, 0.01, 0.1, 1.0)  # the result's finest detail ÷ σ², from empty regions to edges


def local_variance(
    best: Blend, noisy: np.ndarray, sigma: np.ndarray, space: np.ndarray
) -> np.ndarray:
    """Each pixel's expected squared error, as a weighted sum of three terms.

    The noise that *passed* is diag J Σ Jᵀ. The *posterior* variance is diag J Σ (Tweedie), which
    adds the detail that the denoiser expects to have lost. What it has *lost* beyond that shows as
    more coarse structure in the residual than the probe's residual has. One probe gives the last
    two very noisily, so they are averaged far and wide, over pixels with as much detail.

    ``space`` is 1 for each axis of space, and 0 for one along which images follow each other.
    Those images share one map of the error ÷ σ².
    """
    live = sigma > 0
    single = "c8" if np.iscomplexobj(noisy) else "f4"
    across = (0,) * (not space[0])
    probe, response, residual, image = (
        (live * each).astype(single)
        for each in (best.probe, best.response, best.image - noisy, best.image)
    )
    variance = np.square(sigma, dtype="f4")
    near = NEAR[space.sum()]
    far = FAR[space.sum()]

    def pooled(energy: np.ndarray) -> np.ndarray:
        return energy.real.sum(axis=across, keepdims=True)

    def fraction(energy: np.ndarray, weight: np.ndarray | float, width: float) -> np.ndarray:
        sums = (smooth(weight * each, width * space) for each in (energy, of_noise))
        return np.maximum(next(sums), 0) / (next(sums) + 1e-20)

    lost = pooled(
        np.abs(smooth(residual, space)) ** 2 - np.abs(smooth(probe - response, space)) ** 2
    )
    posterior = pooled(probe.conj() * response)
    of_noise = pooled(variance)
    detail = smooth(pooled(np.abs(image - smooth(image, space)) ** 2), space) / (of_noise + 1e-12)
    # Where a spot is being faded in, the slope is far steeper than any noise that can pass.
    passed = np.minimum(np.abs(response) ** 2, np.abs(probe) ** 2 + variance)
    passed = fraction(pooled(passed), 1.0, near)
    classes = memberships(detail, KNOTS)
    posterior, lost = (
        np.sum([alike * fraction(each, alike, far) for alike in classes], axis=0)
        for each in (posterior, lost)
    )
    return (PASSED * passed + POSTERIOR * posterior + LOST * lost) * sigma**2
