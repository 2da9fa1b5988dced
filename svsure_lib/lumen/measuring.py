"""From noisy frames and a point to an outline, an area and a strain, with nothing to set."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from skimage import draw, transform

from svsure_lib._base.arrays import Image, as_float, as_spacing

from .finding import NoVesselError, first_outlines, is_closed
from .fitting import Fit, Posterior
from .model import RAYS
from .starting import beside, first_fit
from .strain import krige_curve, range_stderr

FEWEST_FRAMES, MOST_FRAMES = 4, 500  # a mean and a trend need four; memory sets the other
VIEW = 110  # pixels to each side of the centre, beyond which nothing is looked at
ROUNDS = (3, 4, 5)  # Gauss–Newton steps, between which the band and the noise are updated
GREY = 0.05  # of the first step: a second one the same way that is smaller cannot move the edge
RESOLVED = 3.7  # blurs, from which a second step leaves the first alone
WALL_AIC = 25.0  # by which a grey wall must lower Akaike's criterion, for its thickness's own fit
NEGATIVES = 1 / 3  # of the number that Gaussian noise would give: clipping at zero leaves a half
SMALLEST = 2.5  # the radius, in pixels and in blurs, below which a lumen is only a blob
FAINTEST = 1.5  # contrast ÷ σ in any frame. Below it, an outline follows the noise
ASIDE = 1.5  # blurs, or pixels if they are wider, to each side of which an edge's step is read
NOISIEST = 1.5  # a frame's RMS residual ÷ the median frame's. Three real aortas reach 1.2
NOTABLE = 0.1  # of the contrast: a smaller residual cannot hide a misplaced edge
FINE = 5  # points across a pixel, which give the fraction inside an outline to about 2%
MODEL_ERROR = 0.01  # of the strain, for what no frame shows: the texture that the edge sweeps over


@dataclass(frozen=True, eq=False)
class Lumen:
    """The result of :func:`measure_lumen`.

    Attributes
    ----------
    area
        The area in each frame, in mm², smoothed in time.
    outline
        The edge of that area, as (frame, point, 2) rows and columns in pixels.
    strain
        The largest area ÷ the smallest − 1.
    strain_stderr
        Its standard error. ``strain ± 1.96 strain_stderr`` is a 95% interval.
    frame_area
        The area in each frame before smoothing. Noise widens its range.
    """

    area: np.ndarray
    outline: np.ndarray
    strain: float
    strain_stderr: float
    frame_area: np.ndarray

    def fractions(self, shape: tuple[int, ...]) -> np.ndarray:
        """The fraction of each pixel within the outline, for frames of this (row, column) shape."""
        if np.any(self.outline > shape):
            raise ValueError(f"the lumen lies outside frames of shape {shape}")
        corners = FINE * (self.outline + 0.5) - 0.5
        masks = (draw.polygon2mask(np.multiply(FINE, shape), each) for each in corners)
        return np.array([transform.downscale_local_mean(mask, FINE) for mask in masks])


def _rebanded(fit: Fit) -> Fit:
    """A fit to the pixels from well within the blood to just beyond the wall."""
    blur = fit.typical("blur")
    if not (SMALLEST * max(blur, 1) < fit.typical("radius") < VIEW):
        raise NoVesselError("what is there is too small, or has no sharp edge")
    return fit.within(3 * blur + 3, fit.typical("thickness") + 2 * blur + 1)


def _informed(fit: Fit) -> Fit:
    """A fit that has learned from its own residuals which pixels to use, and what the noise is."""
    found = Posterior(_rebanded(fit).reweighted())
    inflation, lag_one = found.correlations()
    return replace(found.fit, inflation=inflation, lag_one=lag_one, size=found.best[:, 0])


def _is_magnitude(fit: Fit) -> bool:
    """Whether far fewer pixels are negative than Gaussian noise would make. A zero counts half."""
    expected = special.ndtr(-fit.predicted()[0] / fit.sigma).sum()
    return np.heaviside(-fit.observed, 0.5).sum() < NEGATIVES * expected


def _fitted(start: Fit) -> Posterior:
    # The wall's thickness is held until the edge has settled, or either would do the other's job.
    fit = _rebanded(start.holding("thickness", start.typical("thickness")))
    fit = _informed(fit.improved(ROUNDS[0]))
    fit = replace(
        fit, expected=start.expected, priors=start.priors, is_magnitude=_is_magnitude(fit)
    )
    fit = _informed(fit.improved(ROUNDS[1]))
    walled = Posterior(fit.improved(ROUNDS[2]))
    blood, wall, tissue = map(walled.fit.typical, ("blood", "wall", "tissue"))
    if (wall - tissue) / (blood - wall) < GREY:
        return walled
    # Two steps the same way can imitate one soft step, so they must fit clearly better than it.
    bare = Posterior(fit.holding("thickness", RESOLVED * fit.typical("blur")).improved(ROUNDS[2]))
    gain = np.sum(bare.residuals**2 - walled.residuals**2) / (fit.inflation * fit.sigma**2)
    return walled if gain > WALL_AIC + walled.penalty - bare.penalty else bare


def _confirm(found: Posterior, outline: np.ndarray) -> None:
    """A fit always ends somewhere, so ask each frame whether it holds the edge that was fitted."""
    fit = found.fit
    if not np.all((outline > -0.5) & (outline < np.subtract(fit.frames.shape[1:], 0.5))):
        raise NoVesselError("it leaves the image")
    points = outline @ [1, 1j]
    aside = ASIDE * max(fit.typical("blur"), 1)
    steps = beside(fit.frames, points, aside) - beside(fit.frames, points, -aside)
    steps *= np.sign(np.median(steps))
    faults = {
        "the edge is missing or too faint": np.median(steps, axis=1) <= FAINTEST * fit.sigma,
        "the edge has a gap": ~is_closed(points, steps),
        "it jumps too far to follow": np.abs(np.diff(points.mean(axis=1))) > fit.typical("radius"),
        "the image is unlike the others": found.sigmas > max(NOISIEST * fit.sigma, NOTABLE),
    }
    for fault, is_faulty in faults.items():
        if is_faulty.any():
            raise NoVesselError(f"{fault} in frames {np.flatnonzero(is_faulty)}")


def as_pixel(spacing: ArrayLike) -> np.ndarray:
    """A pixel's height and width, from one number or two."""
    return as_spacing(spacing if np.ndim(spacing) else np.repeat(spacing, 2), 2)


def _checked(frames: Image, centre: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    shape = np.shape(frames)
    point = as_float(centre, "the centre")
    if len(shape) != 3 or not FEWEST_FRAMES <= shape[0] <= MOST_FRAMES:
        raise ValueError(f"a cine is (time, row, column) with 4 to 500 frames, not shape {shape}")
    if point.shape != (2,) or not np.all((point >= 0) & (point <= np.subtract(shape[1:], 1))):
        raise ValueError(f"the centre must be a row and a column within {shape[1:]}: {centre!r}")
    if np.iscomplexobj(frames):
        raise ValueError("a cine must be real: pass its magnitude")
    return as_float(frames, "the sequence"), point


def measure_lumen(frames: Image, centre: ArrayLike, *, spacing: ArrayLike) -> Lumen:
    """Measure the lumen of a vessel over one cycle, with nothing to set.

    A model of a blurred edge, with blood inside and any wall and tissue outside, is fitted to the
    pixels of all the frames. The blood may be bright or dark, and the vessel may move. Its radius
    may be from about 4 to 60 pixels, and all of its edge must be in sight of its middle.

    Parameters
    ----------
    frames
        (time, row, column), with 4 to 500 evenly spaced frames. Do not denoise them first: that
        moves edges, and hides the noise from which the standard error is found.
    centre
        The row and column of a point inside the vessel, in pixels. It need not be the middle.
    spacing
        The size of a pixel in mm: one number, or one for rows and one for columns.

    Raises
    ------
    NoVesselError
        If no closed vessel is found round the point in every frame. The message names the frames
        at fault, such as a blank one. It is a ``ValueError``.

    Examples
    --------
    The phantom's smallest area is 63.6 mm² with these pixels, and its strain is 0.39.

    >>> truth = sv.phantoms.artery(16)
    >>> noisy = truth + sv.Noise(5).sample(truth.shape)
    >>> lumen = sv.lumen.measure_lumen(noisy, (32, 24), spacing=0.5)
    >>> print(f"{lumen.area.min():.0f} mm², strain {lumen.strain:.1f}")
    64 mm², strain 0.4

    References
    ----------
    Rasmussen and Williams (2006), *Gaussian Processes for Machine Learning*, for the smoothing.
    """
    values, point = _checked(frames, centre)
    sizes = as_pixel(spacing)
    pixel = sizes / np.sqrt(sizes.prod())
    corner = np.maximum(point - VIEW, 0).astype(int)
    view = values[:, *map(slice, corner, corner + 2 * VIEW)]
    found = _fitted(first_fit(view, first_outlines(view, complex(*point - corner)), pixel))
    fit = found.fit
    own, common = found.size_covariances()
    # A Gaussian blur s takes an area of πs² from any closed edge. A cut in k-space takes none.
    lost = fit.typical("blur") ** 2 * np.clip(1 - fit.typical("ringing"), 0, 1)
    radii = np.sqrt(fit.model.field("radius", found.best) ** 2 + lost)
    measured = np.pi * np.mean(radii**2, axis=1)
    curve, covariance = krige_curve(np.log(measured), 4 * own)
    area = np.exp(curve)
    strain = float(np.expm1(np.ptp(curve)))
    stderr = (1 + strain) * range_stderr(curve, covariance + 4 * common)
    points = fit.model.centre(found.best) + RAYS * radii * np.sqrt(area / measured)[:, None]
    outline = np.stack([points.real, points.imag], axis=-1) / pixel
    _confirm(found, outline)
    stderr = float(np.hypot(stderr, MODEL_ERROR * strain))
    return Lumen(area * sizes.prod(), outline + corner, strain, stderr, measured * sizes.prod())
