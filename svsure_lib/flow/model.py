"""The Gaussian process that ∂u/∂t = g + ν∇²u implies, and its fit.

Harmonic k of the velocity is that of the pressure gradient, an unknown number, times the image
φ = (ikω − ν∇²)⁻¹ 1. Every φ is a sum of about a hundred fixed images, so the fit works on their
coordinates. Its three parameters are log ν, the variance of a pixel's point spread function, and
an outward shift of the wall in pixels.
"""

import numpy as np
from scipy import ndimage, optimize

from .harmonics import Harmonics
from .laplacian import Section

# A pixel may show the velocity at its centre, its mean, or a blur of that. These are the
# variances, in pixels², between which its point spread function is interpolated.
SPREADS = np.array([0, 1 / 12, 1 / 3, 13 / 12])
MARGIN = 5  # pixels round the lumen, which hold all of its blur
WALL_STEP = 0.2  # pixels, by which the wall is moved to see what that does
# ν is sought among these Womersley numbers of the first harmonic, from a parabola to a plug.
WOMERSLEY = np.geomspace(0.2, 100, 28)
VAGUE = 100.0  # the prior standard deviation of log ν, which only keeps its error finite


class Model:
    """The physics of one section, and one cine's harmonics in the coordinates of its images.

    Parameters
    ----------
    fractions, spacing
        How much of each pixel is in the lumen, and a pixel's height and width.
    harmonics
        The noise.
    frames, period
        The velocities, and the length of their cycle.
    shift
        How many pixels outside the given wall the equation's is.
    """

    def __init__(
        self,
        fractions: np.ndarray,
        spacing: np.ndarray,
        harmonics: Harmonics,
        frames: np.ndarray,
        period: float,
        shift: float,
    ) -> None:
        seen = fractions > 0  # what lies outside, such as a vein or a lung, has no say
        (bounds,) = ndimage.find_objects(seen.astype(int))
        box = tuple(slice(max(each.start - MARGIN, 0), each.stop + MARGIN) for each in bounds)
        self.harmonics = harmonics
        section = Section(fractions[box], spacing)
        self.omegas = 2 * np.pi / period * np.arange(len(harmonics.parts))
        self.logs = np.log(2 / period * fractions.sum() * spacing.prod() / WOMERSLEY**2)
        perimeter = section.perimeter(np.ones(2))
        self.rates, given = section.response(shift * perimeter)
        self.moved_rates, moved = section.response((shift + WALL_STEP) * perimeter)
        # By the divergence theorem, ∮ ∂ψ/∂n = λ ∫ ψ for an eigenfunction.
        self.slopes = self.rates * given.sum(axis=(1, 2)) * spacing.prod() / section.zoom**2
        self.slopes /= section.perimeter(spacing)
        widths = np.sqrt(SPREADS)
        blurred = [section.in_pixels(given, width) for width in widths]
        images = np.concatenate([*blurred, section.in_pixels(moved, widths[1])])
        self.images = np.zeros((len(images), *seen.shape))
        self.images[:, *box] = images
        axes, self.coordinates = np.linalg.qr(harmonics.whitened(self.images)[:, seen].T)
        self.data = harmonics.of(harmonics.whitened(frames))[:, seen] @ axes

    def _mixes(self, values: np.ndarray) -> np.ndarray:
        """How much of each image φ holds, for each harmonic."""
        viscosity = np.exp(values[0])
        shift = values[2] / WALL_STEP
        given, moved = (
            1 / np.add.outer(1j * self.omegas, viscosity * rates)
            for rates in (self.rates, self.moved_rates)
        )
        weights = [np.interp(values[1], SPREADS, each) for each in np.eye(len(SPREADS))]
        weights[1] -= shift
        return np.hstack([np.kron(weights, given), shift * moved])

    def _projected(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each harmonic's best multiple of φ, the χ² that this explains, and the residual."""
        shapes = self._mixes(values) @ self.coordinates.T
        sizes = np.vecdot(shapes, shapes).real
        gradients = np.vecdot(shapes, self.data) / sizes
        return gradients, np.abs(gradients) ** 2 * sizes, self.data - gradients[:, None] * shapes

    def _variance(self, residuals: np.ndarray) -> float:
        """The noise's variance ÷ the stated one. A flow is in only a few of the harmonics."""
        return np.median(np.mean(np.abs(residuals) ** 2, axis=1) / self.harmonics.parts) + 1e-12

    def identify(self, wall_stderr: float) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest parameters and their standard errors.

        The wall's shift has a Gaussian prior, with this standard deviation in pixels.
        """
        starts = [np.array([log, SPREADS[1] / 2, 0]) for log in self.logs]
        start = max(starts, key=lambda values: self._projected(values)[1].sum())
        sigma = np.sqrt(self._variance(self._projected(start)[2]))

        def errors(values: np.ndarray) -> np.ndarray:
            left = self._projected(values)[2].ravel() / sigma
            priors = (values - [self.logs.mean(), 0, 0]) / [VAGUE, SPREADS[-1], wall_stderr]
            return np.r_[left.real, left.imag, priors]

        bounds = [self.logs[-1] - 1, 0, -1], [self.logs[0] + 1, SPREADS[-1], 1]
        found = optimize.least_squares(errors, start, bounds=bounds, x_scale=0.1, ftol=1e-7)
        return found.x, np.sqrt(np.linalg.inv(found.jac.T @ found.jac).diagonal())

    def krige(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean of the frames, and of ∂u/∂n averaged round the wall."""
        gradients, explained, residuals = self._projected(values)
        # Each harmonic's variance at its likeliest, which gives James and Stein's shrinkage.
        noise = self.harmonics.parts * self._variance(residuals)
        gradients *= 1 - noise / np.maximum(explained, noise)
        weights = gradients[:, None] * self._mixes(values)
        modes = gradients[:, None] / np.add.outer(1j * self.omegas, np.exp(values[0]) * self.rates)
        velocities = np.tensordot(self.harmonics.frames(weights), self.images, 1)
        return velocities, self.harmonics.frames(modes) @ self.slopes
