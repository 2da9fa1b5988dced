"""Estimate the noise from a single image."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from svsure_lib._base import background
from svsure_lib._base.arrays import Image, as_image, as_mask, with_labels

from .from_slices import noise_of_slices
from .model import Noise
from .stacks import on_stacks


def _of_one(stacks: np.ndarray, live: np.ndarray, magnitude: bool | None) -> Noise:
    return noise_of_slices(stacks[0], live[0], magnitude).rearranged(lambda each: each[None])


def noise_of_image(values: np.ndarray, live: np.ndarray, magnitude: bool | None = None) -> Noise:
    """The noise of the ``live`` pixels of a 2-D or 3-D image. It is 0 at the others."""
    return on_stacks(_of_one, values[None], live[None], magnitude).rearranged(lambda each: each[0])


def estimate_noise(
    image: Image, *, mask: ArrayLike | None = None, magnitude: bool | None = None
) -> Noise:
    """Estimate the noise of one 2-D or 3-D image: its σ map, its correlation and its distribution.

    The estimate comes from the quietest DCT coefficients of small patches, and tests itself.
    Under a texture that fills the image, it comes from the flat floor of the spectrum instead.
    Where anatomy hides the noise, ``uncertainty`` is infinite and σ is only a level that is safe
    to remove, which may be 0. :func:`measure_noise` then does better, from repeats.

    Parameters
    ----------
    image
        The noisy image, real or complex.
    mask
        The pixels to look at. σ is 0 at the others, as at NaN pixels and in zeroed backgrounds.
    magnitude
        As for :func:`denoise`.

    Examples
    --------
    >>> noise = sv.estimate_noise(sv.phantoms.brain() + sv.Noise(50).sample((98, 116)))
    >>> print(f"{noise.law}, σ = {np.median(noise.sigma):.0f}")
    Gaussian, σ = 51

    References
    ----------
    Ponomarenko et al. (2007) and Colom et al. (2014) estimate the noise from quiet DCT patches.
    Foi, Trimeche, Katkovnik and Egiazarian (2008), *IEEE Trans. Image Process.* 17(10), fit
    variance against brightness. Koay and Basser (2006), *J. Magn. Reson.* 179(2), give the mean
    and spread of a magnitude.
    """
    values = as_image(image)
    noise = noise_of_image(values, background.live(values, as_mask(mask, image)), magnitude)
    return replace(noise, sigma=with_labels(noise.sigma, image))
