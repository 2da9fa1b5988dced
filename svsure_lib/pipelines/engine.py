"""The one path from noisy to denoised, for an image, a series and a cine alike.

It validates, estimates the noise, standardises, blends, checks the result, and restores the units.
A :class:`Method` holds all that differs: how the noise is estimated, and what is blended.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from svsure_lib._base import background
from svsure_lib._base.arrays import as_float, with_labels
from svsure_lib._base.threads import one_blas_thread
from svsure_lib.noise.completing import completed
from svsure_lib.noise.model import Noise, NoiseLike
from svsure_lib.noise.stacks import Estimator
from svsure_lib.noise.subject import may_be_the_subject
from svsure_lib.risk.black_box import Denoiser, guarded

from . import unbiasing
from .assessing import assessed
from .checking import lost_a_pattern
from .layout import Layout
from .result import Denoised, refused, unchanged
from .tiles import Own, Planner, blend_tiles

WIDEST = 1e15  # the range, in units of σ, whose square single precision still holds
SAMPLED_VALUES, TYPICAL = 2**16, 0.9  # this quantile of so many differences ignores a few markers


@dataclass(frozen=True)
class Method:
    """What a kind of input brings to the engine.

    Attributes
    ----------
    estimate
        ``estimate(values, live, magnitude)`` gives the noise of the live values.
    plan
        Gives the denoisers to blend, for the input in standard form.
    is_sequence
        Whether images follow each other along axis 0.
    tile_shape
        The most images and values to blend at once.
    """

    estimate: Estimator
    plan: Planner
    is_sequence: bool = False
    tile_shape: tuple[float, float] = (np.inf, np.inf)


def _check_range(values: np.ndarray, sigma: np.ndarray | None) -> None:
    """Refuse values too far apart for a given σ, or else for their own typical differences."""
    if values.size < 2:
        return
    sample = values[:: 1 + values.size // SAMPLED_VALUES]
    scale = np.quantile(np.abs(np.diff(sample)), TYPICAL) if sigma is None else sigma.max()
    if scale and np.abs(values - values[0]).max() > WIDEST * scale:
        raise ValueError(
            f"the values span over {WIDEST:g} times sigma: sigma is too small, or some pixels "
            "hold a marker for missing data and should be NaN"
        )


def whole_noise(
    estimate: Estimator,
    is_sequence: bool,
    values: np.ndarray,
    wanted: np.ndarray,
    given: Noise | None,
    magnitude: bool | None,
) -> Noise:
    """The noise model, from the ``wanted`` pixels alone. σ is 0 where they hold no noise."""
    live = (background.live_in_sequence if is_sequence else background.live)(values, wanted)
    _check_range(values[live], given.sigma[live] if given else None)
    if given is None:
        return estimate(values, live, magnitude)
    return completed(given, values, live, lambda: estimate(values, live, magnitude))


def _own(
    name: str, denoiser: Denoiser, layout: Layout, unit: float
) -> Callable[[np.ndarray], np.ndarray]:
    """A caller's denoiser, which sees its images with their own axes, labels and units."""

    def run(values: np.ndarray) -> np.ndarray:
        try:
            return (
                layout.inwards(guarded(denoiser, layout.like)(layout.outwards(values * unit)))
                / unit
            )
        except Exception as error:
            raise ValueError(f"the denoiser {name!r} failed: {error}") from error

    return run


def _denoised(
    method: Method,
    values: np.ndarray,
    wanted: np.ndarray,
    given: Noise | None,
    magnitude: bool | None,
    own: Own,
) -> Denoised:
    """The result in the engine's own axes and units, with any bias still in it."""
    model = whole_noise(method.estimate, method.is_sequence, values, wanted, given, magnitude)
    if not (count := np.count_nonzero(model.sigma)):
        return unchanged(values, model)
    space = 1 * (np.arange(values.ndim) >= method.is_sequence)
    is_stated = bool(given and given.is_stated)
    if not given and may_be_the_subject(model, values, space):
        return refused(values)
    best = blend_tiles(method.plan, values, model, space, method.tile_shape, own)
    if not is_stated and (best.risk.shows_harm or lost_a_pattern(values, best.image, model.sigma)):
        return refused(values)
    result = assessed(best, values, model, is_stated, method.is_sequence)
    return replace(result, risk=result.risk.scaled(np.sqrt(count / wanted.sum())))


def run(
    method: Method,
    layout: Layout,
    noise: NoiseLike | None,
    mask: ArrayLike | None,
    unbias: bool | None,
    magnitude: bool | None,
    denoisers: Mapping[str, Denoiser] | None,
) -> Denoised:
    """Denoise ``layout.like``. The other arguments are those of :func:`~svsure_lib.denoise`."""
    outside = as_float(layout.like, allow_nan=True)
    if unbias and np.iscomplexobj(outside):
        raise ValueError("only a magnitude image has a bias to remove, and this one is complex")
    values = layout.inwards(outside)
    wanted = layout.inwards(layout.mask(mask))
    wanted = wanted & np.isfinite(values)
    # A power of two changes no digit, and keeps every square within range.
    unit = 2.0 ** np.frexp(np.abs(values).max(where=wanted, initial=0))[1]
    values = np.where(np.isfinite(values), values, np.nan) / unit
    given = None if noise is None else layout.noise_inwards(noise).scaled(1 / unit)
    own = {name: _own(name, each, layout, unit) for name, each in (denoisers or {}).items()}
    with one_blas_thread():
        result = _denoised(method, values, wanted, given, unbias or magnitude, own)
    del values
    (result,) = unbiasing.unbiased([result], unbias)
    found = result.noise.scaled(unit)
    image, sigma, std = map(layout.outwards, (result.image, found.sigma, result.std * unit))
    image *= unit
    np.copyto(image, outside, where=sigma == 0)
    correlation = layout.correlation_outwards(found.correlation_or_white)
    return replace(
        result,
        image=with_labels(image, layout.like),
        risk=result.risk.scaled(unit),
        noise=replace(found, sigma=with_labels(sigma, layout.like), correlation=correlation),
        std=with_labels(std, layout.like),
    )
