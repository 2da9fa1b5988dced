"""From a noisy velocity cine to a denoised one, its flow, and a viscosity if the physics fits."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from svsure_lib._base.arrays import Image, as_float, fit_to, is_labelled, with_labels
from svsure_lib._base.threads import one_blas_thread
from svsure_lib.lumen.measuring import Lumen, as_pixel
from svsure_lib.noise.from_sequence import noise_of_cine
from svsure_lib.noise.laws import Gaussian
from svsure_lib.noise.model import Noise, NoiseLike
from svsure_lib.pipelines.cine import denoise_cine
from svsure_lib.pipelines.engine import whole_noise
from svsure_lib.pipelines.layout import Layout

from .harmonics import Harmonics
from .model import Model

FEWEST_FRAMES, MOST_FRAMES = 6, 500  # as few as denoise_cine takes; memory sets the other
FEWEST_PIXELS, MOST_PIXELS = 20, 20_000  # in the lumen: enough for a profile, and not too slow
EMPTY = 1e-3  # a smaller fraction of a pixel is rounding
WALL_STDERR = 0.05  # pixels: even exact fractions place a curved wall no better
MISPLACED, SIGNIFICANT = 0.1, 3.0  # pixels and standard errors, by which a wrong wall must be off
LARGEST_DISCREPANCY = 0.03  # below it, the pixels' own averaging could be the cause
VAGUEST = 0.5  # the relative standard error beyond which the viscosity is merely not known
MODEL_ERROR = 0.01  # of the viscosity, from the grid


@dataclass(frozen=True, eq=False)
class Flow:
    """The result of :func:`krige_flow`.

    Attributes
    ----------
    image
        The denoised velocities.
    rate
        The flow through the lumen in each frame, Σ velocity × fraction × a pixel's area: in mm³/s
        if the velocities are in mm/s. Its mean times the period is the stroke volume. It holds
        with a ``caveat`` too.
    viscosity
        The kinematic viscosity that fits best, in mm²/s.
    viscosity_stderr
        Its standard error. It is infinite if the viscosity is not to be believed.
    caveat
        Why it is not to be believed, or ``None``.
    discrepancy
        The part of the flow in the lumen that the equation does not explain, as a fraction of its
        root mean square.
    shear_rate
        The slope of the velocity at the wall, averaged round it, in each frame: in 1/s if the
        velocities are in mm/s. It rests on the equation, so a ``caveat`` holds for it too.
    """

    image: Image
    rate: np.ndarray
    viscosity: float
    viscosity_stderr: float
    caveat: str | None
    discrepancy: float
    shear_rate: np.ndarray


def _fractions(lumen: Lumen | ArrayLike, frames: Image) -> np.ndarray:
    """The (time, row, column) fraction of each pixel that is inside the vessel."""
    if isinstance(lumen, Lumen):
        lumen = lumen.fractions(frames.shape[1:])
        like = frames
    else:
        like = frames[0]
    found = as_float(fit_to(lumen, like, "the lumen"), "the lumen")
    if np.iscomplexobj(found) or np.abs(found - 0.5).max() > 0.5 + EMPTY:
        raise ValueError("the lumen is the fraction of each pixel inside the vessel, from 0 to 1")
    area = found.mean() * frames[0].size
    if not FEWEST_PIXELS <= area <= MOST_PIXELS or found.min() > 0.5:
        raise ValueError(f"the lumen must have a wall, and 20 to 20,000 pixels; it has {area:.0f}")
    return np.broadcast_to(found * (found > EMPTY), frames.shape)


def _complete(noise: NoiseLike | None, frames: Image, values: np.ndarray) -> Noise:
    """The Gaussian noise of the whole sequence, with whatever was left out estimated."""
    given = (
        None if noise is None else replace(Layout(frames, 0).noise_inwards(noise), law=Gaussian())
    )
    model = whole_noise(noise_of_cine, True, values, np.ones(values.shape, bool), given, False)
    if not model.sigma.any():
        raise ValueError(
            "the fit is judged against the noise, but sigma is zero or the frames blank"
        )
    return replace(model, law=Gaussian())


def _caveat(discrepancy: float, shift: float, relative_stderr: float) -> str | None:
    if discrepancy > LARGEST_DISCREPANCY:
        return (
            f"The equation leaves {discrepancy:.0%} of the flow unexplained. The vessel may bend "
            "or branch, or the lumen may be misplaced."
        )
    if shift:
        side = "outside" if shift > 0 else "inside"
        return f"The flow comes to rest about {abs(shift):.1f} pixels {side} the given wall."
    if relative_stderr > VAGUEST:
        return "The flow is too steady, or the noise too strong, for the viscosity to show."
    return None


def krige_flow(
    frames: Image,
    lumen: Lumen | ArrayLike,
    noise: NoiseLike | None,
    *,
    spacing: ArrayLike,
    period: float,
) -> Flow:
    """Denoise the velocity along a vessel over one cycle, sum its flow, and identify the viscosity.

    The covariance is that of ∂u/∂t = g(t) + ν∇²u, the Navier–Stokes equation in a straight tube,
    with u = 0 at a rigid wall and an unknown pressure gradient g. If the residual holds a signal,
    in the lumen or outside it, :func:`~svsure_lib.denoise_cine` recovers that, which takes longer.
    Where the equation fails in the lumen, the flow in each frame stays that of the noisy frames.

    Parameters
    ----------
    frames
        (time, row, column) velocities through the slice, in 6 to 500 evenly spaced frames. The
        last is one step short of a whole period after the first.
    lumen
        A :class:`~svsure_lib.lumen.Lumen` that was measured on the same pixels and frames, or the
        fraction of each pixel that is inside the vessel, which may have any shape. A mask of
        zeros and ones will do, but places the wall less well. The flow is summed within each
        frame's own outline, and the equation is solved within their mean.
    noise
        A scalar σ, a σ map or a :class:`~svsure_lib.Noise`, of one frame or of the sequence.
        Whatever is left out is estimated, and ``None`` leaves out everything.
    spacing
        The size of a pixel in mm: one number, or one for rows and one for columns.
    period
        The length of the cycle, in s.

    Examples
    --------
    >>> truth, lumen = sv.phantoms.pulsatile_flow(viscosity=3.5)
    >>> noisy = truth + sv.Noise(10).sample(truth.shape)
    >>> flow = sv.flow.krige_flow(noisy, lumen, 10, spacing=0.3, period=1)
    >>> print(f"{flow.viscosity:.1f} mm²/s", flow.caveat)
    3.5 mm²/s None

    References
    ----------
    Womersley (1955) for the flow. Durrande, Le Riche and Avril's talk proposes such a covariance.
    """
    values = as_float(frames, "the sequence")
    if values.ndim != 3 or not FEWEST_FRAMES <= len(values) <= MOST_FRAMES:
        raise ValueError(f"a cine is (time, row, column) with 6 to 500 frames, not {values.shape}")
    if np.iscomplexobj(values):
        raise ValueError("velocities must be real: convert the phase first")
    if not 0 < period < np.inf:
        raise ValueError(f"period must be positive, in seconds, not {period}")
    like = frames if is_labelled(frames) else values
    fractions = _fractions(lumen, like)
    sizes = as_pixel(spacing)
    inside: np.ndarray = np.any(fractions, axis=0)
    with one_blas_thread():
        known = _complete(noise, like, values)
        harmonics = Harmonics(known.sigma, known.correlation_or_white)
        with_wall = partial(Model, fractions.mean(axis=0), sizes, harmonics, values, period)
        model = with_wall(0)
        given, stderrs = model.identify(WALL_STDERR)
        free, free_stderrs = model.identify(1.0)
        shift = free[2] if abs(free[2]) > max(MISPLACED, SIGNIFICANT * free_stderrs[2]) else 0
        if shift:  # the model is linear in the shift, which will do only near the right wall
            model = with_wall(shift)
        physics, shear_rate = model.krige(model.identify(1.0)[0] if shift else given)
        residual = values - physics
        within, beyond = (harmonics.holds_signal(residual, each) for each in (inside, ~inside))
    recovered = denoise_cine(residual, known).image if within or beyond else 0
    image = physics + recovered * np.where(inside, within, beyond)
    if within:
        # A denoiser may shrink a sum over many pixels, which has little noise to lose.
        lost = np.average(values - image, (1, 2), fractions, keepdims=True)
        image += lost * (fractions > 0)
    unexplained, total = (np.sum(fractions * each**2) for each in (image - physics, image))
    discrepancy = float(np.sqrt(unexplained / (total or 1)))
    viscosity = float(np.exp(given[0]))
    caveat = _caveat(discrepancy, shift, stderrs[0])
    return Flow(
        with_labels(image, frames),
        np.sum(fractions * image, axis=(1, 2)) * sizes.prod(),
        viscosity,
        np.inf if caveat else viscosity * float(np.hypot(stderrs[0], MODEL_ERROR)),
        caveat,
        discrepancy,
        shear_rate,
    )
