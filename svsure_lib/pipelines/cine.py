"""From a noisy cine to a denoised one, with nothing to set."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from svsure_lib import kriging
from svsure_lib._base.arrays import Image, as_float, is_labelled
from svsure_lib.noise.from_sequence import noise_of_cine
from svsure_lib.noise.model import NoiseLike
from svsure_lib.risk.black_box import Denoiser

from . import cine_candidates, engine
from .cycle import Cycle
from .layout import Layout
from .result import Denoised
from .standard import Standard
from .tiles import Plan

FEWEST_FRAMES, MOST_FRAMES, SMALLEST_SIDE = 6, 2000, 4
NUGGET = 1e-4  # of the kriging between denoised frames, which should all but pass through them


@dataclass(frozen=True, eq=False)
class DenoisedCine(Denoised):
    """The result of :func:`denoise_cine`: the fields of :class:`Denoised`, and these.

    Attributes
    ----------
    settings
        The ``rank`` of the POD, and the ``length`` and ``nugget`` of the kriging.
    times
        The time of each frame.
    period
        The length of the cycle, or ``None`` if the sequence does not return to its start.
    """

    settings: dict[str, float]
    times: np.ndarray
    period: float | None

    def predict(self, at: ArrayLike) -> kriging.Prediction:
        """The frames at any times, kriged from the denoised ones, with a standard deviation."""
        wanted = as_float(at, "at").ravel()
        gaps = np.diff(np.sort(self.times))
        reach = max(2 * gaps.mean(), gaps.max())
        length = reach if self.period is None else np.pi * reach / self.period
        frames = np.asarray(self.image)
        spoilt = ~np.isfinite(frames).all(axis=0)
        between = kriging.krige(
            np.where(spoilt, 0, frames),
            self.times,
            period=self.period,
            length=length,
            nugget=NUGGET,
            at=wanted,
        )
        outputs = (
            np.where(spoilt, np.nan, v)
            for v in (between.image, np.hypot(between.std, np.asarray(self.std)))
        )
        return kriging.Prediction(*(kriging.labelled_at(v, self.image, wanted) for v in outputs))


def denoise_cine(
    frames: Image,
    noise: NoiseLike | None = None,
    *,
    times: ArrayLike | None = None,
    period: float | None = None,
    mask: ArrayLike | None = None,
    unbias: bool | None = None,
    magnitude: bool | None = None,
    denoisers: Mapping[str, Denoiser] | None = None,
) -> DenoisedCine:
    """Denoise one slice over one cycle, with nothing to set.

    svSURE chooses the kriging's length scale and nugget and the POD's rank. The mean and each
    mode are shrunk patch by patch, and blended with local POD, space-time patches and a version
    that follows the motion. A spot that stands far above the noise in one frame is kept.

    Parameters
    ----------
    frames
        (time, row, column), with 6 to 2000 frames, real or complex. A copy of a frame, as of
        the first at the end, counts once.
    noise
        A scalar σ, a σ map or a :class:`Noise`, of one frame or of the sequence. Whatever is left
        out is estimated from the sequence, with the correlation in space and time. An estimated
        σ is the same in every frame, unless the frames clearly differ, as with bleaching, and
        do not share their noise.
    times
        The time of each frame. By default, a DataArray's first coordinate, or 0, 1, 2, ...
    period
        The length of the cycle. By default it ends one average step after the last frame. A
        sequence whose end does not lead back to its start is treated as not periodic.
    mask, unbias, magnitude, denoisers
        As for :func:`denoise`. The mask may be that of one frame. A denoiser takes all the frames.

    Examples
    --------
    >>> truth = sv.phantoms.artery(16)
    >>> result = sv.denoise_cine(truth + sv.Noise(10).sample(truth.shape))
    >>> bool(np.mean((result.image - truth) ** 2) < 0.05 * 10**2)
    True

    References
    ----------
    Durrande, Le Riche and Avril's talk on POD and kriging, and Pizzolato et al. (2019) for svSURE.
    """
    values = as_float(frames, "the sequence", allow_nan=True)
    if values.ndim != 3 or min(values.shape[1:]) < SMALLEST_SIDE:
        raise ValueError(f"a cine is (time, row, column), at least 4×4, not shape {values.shape}")
    if not FEWEST_FRAMES <= len(values) <= MOST_FRAMES:
        raise ValueError(f"a cine needs 6 to 2000 frames along axis 0, not {len(values)}")
    like = frames if is_labelled(frames) else values
    cycle = Cycle.of(like, times, period, Layout(like, 0).mask(mask))
    chosen: dict = {"settings": {}, "period": cycle.period}  # unless there is noise to tune for

    def plan(standard: Standard) -> Plan:
        ordered = cycle.times[cycle.order]
        period = cycle.period if cycle.closes(standard.extended(standard.image)) else None
        settings, curve = cine_candidates.tuned(standard, ordered, period)
        chosen.update(settings=settings, period=period, curve=curve)
        return cine_candidates.plan(standard, ordered, period, settings)

    layout = Layout(like, 0, cycle.order, cycle.places)
    result = engine.run(
        engine.Method(noise_of_cine, plan, True), layout, noise, mask, unbias, magnitude, denoisers
    )
    std = np.sqrt(np.square(result.std).mean(axis=0))
    return DenoisedCine(**vars(result) | chosen | {"std": std}, times=cycle.times)
