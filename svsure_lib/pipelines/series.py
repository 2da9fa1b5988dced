"""From a noisy series to a denoised one, with nothing to set."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from svsure_lib._base.arrays import Image, as_float, with_labels
from svsure_lib._base.background import local_mean
from svsure_lib._base.dct import block_size
from svsure_lib.noise.from_sequence import noise_of_series
from svsure_lib.noise.model import NoiseLike
from svsure_lib.risk.black_box import Denoiser

from . import engine, image, series_candidates
from .layout import Layout, distinct
from .result import NO_CURVE, Denoised, unchanged

SMALLEST_SIDE = 4
TILE_VOLUMES, TILE_VALUES = 160, 2**21  # the most, less the margin. Such a tile takes about 0.5 GB.
PHASE_WIDTH = 2.0  # pixels, over which a volume's phase is taken to be smooth


class DenoisedSeries(Denoised):
    """The result for a whole series."""


class DenoisedVolume(Denoised):
    """One volume of a series that was denoised jointly. Its risk and weights are the series'."""


def is_series(shape: tuple[int, ...]) -> bool:
    """Whether this is the shape of several images that are large enough to hold a block."""
    sides = sorted(n for n in shape[1:] if n > 1)
    return shape[0] > 1 and len(sides) in (2, 3) and sides[-2] >= SMALLEST_SIDE


def denoise_series(
    series: Image,
    noise: NoiseLike | None = None,
    *,
    axis: int = 0,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    unbias: bool | None = None,
    magnitude: bool | None = None,
    denoisers: Mapping[str, Denoiser] | None = None,
) -> Denoised:
    """Denoise the echoes, diffusion directions or repeats of one anatomy together.

    The noise's map, correlation and distribution come from what PCA leaves of the series. The
    modes that most of the anatomy shares are shrunk block by block, and svSURE blends the results.
    Whatever happens in one place only, such as an activation or a transient, is found by PCA in
    its own block and kept whole, unless it is too faint to stand out there. A spot that stands far
    above the noise in one volume is kept. Complex volumes are first freed of their smooth phase,
    which is put back afterwards.

    An effect still spreads within its block, and the noise that is left has few degrees of
    freedom. An effect that covers a tenth of the image or more can count as shared, and leak
    anywhere. So make statistical tests on the noisy series: see :doc:`detection`.

    A large series is cut into tiles, which joblib runs on up to four threads. With Dask as
    the backend in joblib's ``parallel_config``, they go to a cluster, with the same result.

    Parameters
    ----------
    series
        Two or more 2-D or 3-D images, real or complex, in any order.
    noise
        A scalar σ, a σ map or a :class:`Noise`, of one volume or of the series. Whatever is left
        out is estimated from the series.
    axis
        The axis along which one volume follows another: -1 for an array from NiBabel.
    mask
        The pixels to denoise and score, of one volume or of the series.
    spacing
        The voxel size along each axis of a volume.
    unbias, magnitude
        As for :func:`denoise`. The bias is removed from all volumes or from none.
    denoisers
        As for :func:`denoise`, but each takes the whole series, which is then not cut into tiles.

    Returns
    -------
    Denoised
        Its ``curve`` is empty, since nothing is tuned but the weights.

    Examples
    --------
    >>> truth = sv.phantoms.echoes(np.arange(10, 170, 10))
    >>> result = sv.denoise_series(truth + sv.Noise(100).sample(truth.shape))
    >>> print(f"{np.mean((result.image - truth) ** 2) / 100**2:.2f} of the noise is left")
    0.03 of the noise is left

    References
    ----------
    Veraart et al. (2016), *NeuroImage* 142, for the Marchenko–Pastur edge. For the blend and the
    estimate of its error, see :func:`denoise`.
    """
    values = as_float(series, "the series", allow_nan=True)
    axis = normalize_axis_index(axis, values.ndim)
    if not is_series(shape := np.moveaxis(values, axis, 0).shape):
        raise ValueError(
            f"a series is two or more 2-D or 3-D images of at least 4×4 along axis {axis}, "
            f"not shape {values.shape}"
        )
    sizes = image.relative_spacing(spacing, shape[1:])
    wanted = Layout(series, axis).mask(mask)
    phase: np.ndarray | float = 1.0
    if np.iscomplexobj(values):
        widths = PHASE_WIDTH * np.insert(block_size(shape[1:], 1, 0), axis, 0)
        smoothed = local_mean(values, wanted & np.isfinite(values), widths)
        phase = np.where(wanted, np.exp(1j * np.angle(smoothed)), 1)
        series = with_labels(values / phase, series)
        denoisers = {
            name: lambda y, g=g: g(y * phase) / phase for name, g in (denoisers or {}).items()
        }
    order, places = distinct(np.moveaxis(np.where(wanted, values, np.nan), axis, 0))
    layout = Layout(series, axis, order, places) if len(order) < shape[0] else Layout(series, axis)
    method = engine.Method(
        noise_of_series, partial(series_candidates.plan, sizes), True, (TILE_VOLUMES, TILE_VALUES)
    )
    if len(order) == 1:
        method = image.method(sizes)
    result = engine.run(method, layout, noise, mask, unbias, magnitude, denoisers)
    return replace(DenoisedSeries(**vars(result)), image=result.image * phase, curve=NO_CURVE)


def volumes_of(whole: Denoised) -> list[Denoised]:
    """The result for a series along axis 0, volume by volume."""
    correlation = whole.noise.correlation_or_white.of_axes(range(1, whole.image.ndim))
    models = (
        replace(whole.noise, sigma=each, correlation=correlation) for each in whole.noise.sigma
    )
    return [
        replace(DenoisedVolume(**vars(whole)), image=image, noise=model, std=std)
        if model.sigma.any()
        else unchanged(image, model)
        for image, model, std in zip(whole.image, models, whole.std, strict=True)
    ]
