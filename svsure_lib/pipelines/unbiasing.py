"""Removes the upward bias of a magnitude image, once it has been denoised."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from svsure_lib._base.tiles import boxes
from svsure_lib.noise.laws import Magnitude

from .result import Denoised

Result = TypeVar("Result", bound=Denoised)
NOTABLE_BIAS = 0.005  # what one coil gives at an SNR of 10
DIMMER = 0.25  # the quantile of the tissue's SNR that counts. A series' late echoes are dim.
ABOVE_THE_FLOOR = 0.75  # in σ, from which a pixel is tissue
VALUES_AT_ONCE = 2**18  # or one slab along axis 0. The inversion holds a dozen copies of them.


def _is_biased(result: Denoised) -> bool:
    """Whether the noise is a magnitude's, and its bias matters in the dimmer tissue.

    With no tissue at all, air cannot be told from a uniform image, which must be kept.
    """
    law, sigma = result.noise.law, result.noise.sigma
    if not isinstance(law, Magnitude):
        return False
    snr = result.image[sigma > 0] / sigma[sigma > 0]
    tissue = snr[snr > law.floor + ABOVE_THE_FLOOR]
    return bool(tissue.size and (law.coils - 0.5) / np.quantile(tissue, DIMMER) ** 2 > NOTABLE_BIAS)


def _inverted(result: Result, law: Magnitude) -> Result:
    """The result with the mean of ``law`` inverted, and the error that this adds.

    Near the floor the mean hardly follows the signal, so inverting it magnifies errors.
    """
    image = result.image.copy()
    variance = np.zeros(image.shape)
    added = of_noise = 0.0
    arrays = np.broadcast_arrays(result.noise.sigma, result.image, result.std)
    for box in boxes(image.shape, [image.size / VALUES_AT_ONCE, *[1] * (image.ndim - 1)]):
        noisy = arrays[0][box] > 0
        sigma, level, std = (each[box][noisy] for each in arrays)
        signal, above, below = (law.unbias(level + k * std, sigma) for k in (0, 1, -1))
        error = np.maximum(((above - signal) ** 2 + (below - signal) ** 2) / 2, std**2)
        image[box][noisy] = signal
        variance[box][noisy] = error
        added += np.sum(error - std**2)
        of_noise += np.sum((sigma * law.spread(level, sigma)) ** 2)
    # The risk is a mean over pixels without noise too, as that of the input is.
    cost = result.risk.input_mse * added / of_noise
    risk = replace(
        result.risk,
        mse=float(result.risk.mse + cost),
        stderr=float(np.hypot(result.risk.stderr, cost / 2)),
    )
    std = np.sqrt(variance if variance.shape == result.std.shape else variance.mean(axis=0))
    return replace(
        result, image=image, risk=risk, noise=replace(result.noise, law=law), unbiased=True, std=std
    )


def unbiased(results: Sequence[Result], unbias: bool | None) -> list[Result]:
    """Remove the bias from all the parts of a scan, or from none, which would put steps into it.

    Unless ``unbias`` says which, the parts that hold noise vote.
    """
    voters = [each for each in results if each.noise.sigma.any()]
    if not (2 * sum(map(_is_biased, voters)) >= len(voters) if unbias is None else unbias):
        return list(results)
    coils = [each.noise.law.coils for each in voters if isinstance(each.noise.law, Magnitude)]
    law = Magnitude(float(np.median(coils or 1)))
    return [_inverted(each, law) if each in voters else each for each in results]
