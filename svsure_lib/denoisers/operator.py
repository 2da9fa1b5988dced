"""The edge-preserving operator: the steady state of an anisotropic diffusion."""

import numpy as np
from numpy.typing import ArrayLike

from svsure_lib._base.arrays import Image, as_float, as_sigma, as_spacing, fit_to, rms, with_labels
from svsure_lib._base.caller import warn

from . import solver

TOLERANCE = 4e-5  # in units of σ
PINNED = 1e15  # the data weight where σ = 0


class ConvergenceWarning(RuntimeWarning):
    """The solver stopped before it reached the operator's steady state."""


def regularize(
    image: Image,
    lam: float,
    *,
    sigma: ArrayLike = 1.0,
    theta: float = 150.0,
    spacing: ArrayLike | None = None,
    start: ArrayLike | None = None,
) -> Image:
    r"""Smooth a 2-D or 3-D image along its edges, and across them only where they are weak.

    The result is the steady state :math:`u` of

    .. math:: \lambda w\,(u - y) = u_{\xi\xi} + e^{-|\nabla u|^2/2\theta^2}\,u_{\eta\eta},
              \qquad w = \overline{\sigma^2}/\sigma^2,

    with :math:`\eta` along the gradient, :math:`\xi` along the edge, and mirrored borders.

    Parameters
    ----------
    image
        The noisy image :math:`y`. Real and imaginary parts are smoothed separately.
    lam
        The weight of the data. A larger value smooths less.
    sigma
        The noise's standard deviation, as a scalar or a map. Pixels where it is 0 are kept.
    theta
        The gradient, in intensity per unit length, above which an edge is kept. ``inf`` gives
        the linear filter.
    spacing
        The voxel size along each axis. By default 1.
    start
        A first guess, such as the result for a similar image or ``lam``. It saves time.

    Warns
    -----
    ConvergenceWarning
        If no steady state was reached, as can happen when ``theta`` is far below ``sigma``.

    Examples
    --------
    >>> truth = sv.phantoms.brain()
    >>> noisy = truth + sv.Noise(200).sample(truth.shape)
    >>> bool(np.std(sv.regularize(noisy, 1.0) - truth) < 100)
    True

    References
    ----------
    Pizzolato et al. (2019), *IEEE ISBI*.
    """
    values = as_float(image)
    if values.ndim not in (2, 3):
        raise ValueError(f"the image must be 2-D or 3-D, but its shape is {values.shape}")
    if not (0 < lam < np.inf and theta > 0):
        raise ValueError(f"lam must be positive and finite and theta positive, not {lam}, {theta}")
    deviation = as_sigma(sigma, image)
    sizes = as_spacing(spacing, values.ndim)
    guess = values if start is None else as_float(fit_to(start, image, "start"), "start")
    result, unsettled = steady_state(values, lam, deviation, theta, sizes, guess)
    if unsettled:
        warn(
            f"regularize did not converge at {unsettled} of {values.size} pixels with "
            f"lam={lam:.3g}, theta={theta:.3g}; a larger theta or lam converges more easily",
            ConvergenceWarning,
        )
    return with_labels(result, image)


def steady_state(
    image: np.ndarray,
    lam: float,
    sigma: np.ndarray,
    theta: float,
    spacing: np.ndarray,
    start: np.ndarray,
) -> tuple[np.ndarray, int]:
    """The operator on checked arrays, and the number of pixels that did not converge."""
    if np.iscomplexobj(image):
        (real, some), (imaginary, more) = (
            steady_state(part(image), lam, sigma, theta, spacing, part(start))
            for part in (np.real, np.imag)
        )
        return real + 1j * imaginary, max(some, more)
    level = rms(sigma)
    contrast = float(image.std())
    if level == 0 or contrast == 0:
        return image.copy(), 0
    length = spacing.min()
    offset = image.mean()
    # The default σ = 1 says nothing about an image whose values are much smaller than that,
    # and it asks for more digits than there are of one whose values are vastly larger.
    unit = np.clip(level, contrast * 1e-6, contrast / 4)
    with np.errstate(divide="ignore"):
        fidelity = np.minimum(lam * (length * level / sigma) ** 2, PINNED)
    rounding = 1e-12 * contrast / unit / fidelity.min()
    u, unsettled = solver.solve(
        (image - offset) / unit,
        fidelity,
        float(theta * length / unit),
        spacing / length,
        (start - offset) / unit,
        max(TOLERANCE, rounding),
    )
    return np.where(sigma == 0, image, u * unit + offset), unsettled
