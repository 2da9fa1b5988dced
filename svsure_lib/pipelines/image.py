"""From a noisy image to a denoised one, with nothing to set."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from svsure_lib._base.arrays import Image, as_image, as_spacing
from svsure_lib.noise.from_image import noise_of_image
from svsure_lib.noise.model import NoiseLike
from svsure_lib.risk.black_box import Denoiser

from . import engine, image_candidates
from .layout import Layout
from .result import Denoised


def relative_spacing(spacing: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    """The voxel sizes ÷ the smallest, along the axes that are longer than 1."""
    sizes = as_spacing(spacing, len(shape))[np.array(shape) > 1]
    return sizes / sizes.min()


def method(spacing: np.ndarray) -> engine.Method:
    return engine.Method(noise_of_image, partial(image_candidates.plan, spacing))


def denoise(
    image: Image,
    noise: NoiseLike | None = None,
    *,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    unbias: bool | None = None,
    magnitude: bool | None = None,
    denoisers: Mapping[str, Denoiser] | None = None,
) -> Denoised:
    """Denoise a 2-D or 3-D image with the blend of denoisers that svSURE finds best.

    Most of the work is done by kriging groups of similar patches. The blend mixes several results
    with the untouched image, separately for flat and detailed regions; ``shares`` names them. NaN
    pixels, zeroed backgrounds and constant images come back as they were. Where anatomy hides the
    noise, little is removed and ``risk.stderr`` is infinite. Up to four cores share the work, and
    the result is the same on any number.

    Parameters
    ----------
    image
        The noisy image, real or complex, in any units.
    noise
        A scalar σ, a σ map or a :class:`Noise`. :func:`estimate_noise` finds whatever is left out.
    mask
        The pixels to denoise and score. The others come back as they were, and have no effect.
    spacing
        The voxel size along each axis. Similar patches are sought nearby, by this measure.
    unbias
        Whether to remove the upward bias of a magnitude image. By default it is removed if the air
        shows it, and the bias in the tissue is above 0.5%: for one coil, an SNR below 10.
    magnitude
        ``True`` if the image is known to be the magnitude of an MR image, whose noise is never
        that of photons; ``False`` if it is known not to be, so that it has no such bias. Unless it
        is ``True``, the floor of several coils is recognised only beside tissue far above it.
    denoisers
        Denoisers of your own, by name, such as a trained network. Each is ``g(image) -> image`` in
        the image's units, and must be deterministic. They join the blend, and appear in ``shares``.

    Raises
    ------
    ValueError
        If the image varies far less than ``noise`` says it must, as when a variance is given;
        or if one of ``denoisers`` fails.

    Examples
    --------
    >>> truth = sv.phantoms.brain()
    >>> result = sv.denoise(truth + sv.Noise(100).sample(truth.shape))
    >>> print(f"{np.mean((result.image - truth) ** 2) / 100**2:.1f} of the noise is left")
    0.1 of the noise is left

    References
    ----------
    Blu and Luisier (2007), *IEEE Trans. Image Process.* 16(11), choose the weights of a blend by
    SURE. Lebrun, Buades and Morel (2013), *SIAM J. Imaging Sci.* 6(3), give the groups of patches.
    For the estimate itself, see :func:`sure`.
    """
    sizes = relative_spacing(spacing, as_image(image).shape)
    return engine.run(method(sizes), Layout(image), noise, mask, unbias, magnitude, denoisers)
