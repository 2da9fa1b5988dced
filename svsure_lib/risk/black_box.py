"""Scoring a caller's own denoiser or reconstruction, of which nothing can be assumed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from svsure_lib._base.arrays import (
    Image,
    as_float,
    as_mask,
    fit_to,
    is_labelled,
    lattice_step,
    rms,
    with_labels,
)
from svsure_lib.noise.model import NoiseLike, as_noise

from .estimate import Risk, warn_if_impossible
from .probes import Probes, Seed, draw_seeds
from .scoring import ArrayDenoiser, Scorer

BLACK_BOX_STEP = 0.03  # shorter steps feel the small jumps of library denoisers; longer, the large
Denoiser = Callable[[Image], Image]
Forward = Callable[[Image], Image] | None


def guarded(
    denoiser: Denoiser,
    like: Image,
    *,
    allow_nan: bool = False,
    name: str = "the denoiser",
    advice: str = "",
) -> ArrayDenoiser:
    """The denoiser, called on a copy with the labels of ``like``, its output checked and copied.

    Errors call it ``name``, and one about the output's shape ends with ``advice``.
    """

    def run(values: np.ndarray) -> np.ndarray:
        output = denoiser(with_labels(values.copy(), like))
        if is_labelled(output) and set(output.dims) == set(getattr(like, "dims", ())):
            output = output.transpose(*like.dims)
        if not np.ndim(output) and values.ndim:
            raise ValueError(f"{name} must return an array, not {type(output).__name__}")
        if np.shape(output) != values.shape:
            got = f"shape {np.shape(output)}"
            raise ValueError(f"{name} returned {got} for an input of shape {values.shape}{advice}")
        label = f"{name}'s output"
        return as_float(fit_to(output, like, label), label, allow_nan=allow_nan).copy()

    return run


def predictor(f: Denoiser, data: Image, forward: Forward, allow_nan: bool = False) -> ArrayDenoiser:
    """The guarded map that svSURE scores: y ↦ f(y), or y ↦ A f(y) for a forward model A."""
    if forward is None:
        advice = "; to score a reconstruction, pass the map from an image to its data as forward="
        return guarded(f, data, allow_nan=allow_nan, advice=advice)
    return guarded(lambda y: forward(f(y)), data, allow_nan=allow_nan, name="forward")


def scorer_for(
    denoisers: Sequence[ArrayDenoiser],
    image: Image,
    noise: NoiseLike,
    probes: int,
    mask: ArrayLike | None,
    rng: Seed,
    step: float | None = None,
) -> tuple[Scorer, Iterable[np.ndarray]]:
    """A scorer whose step is long enough for each denoiser, even one that rounds.

    Also returns their outputs for the image. Those not yet known are computed only if read.
    The other arguments are those of :func:`sure`.
    """
    if noise is None:
        raise ValueError("the noise must be given: pass its sigma, or estimate_noise(image)")
    if step is not None and not 0 < step < np.inf:
        raise ValueError(f"step must be positive, not {step}")
    seeds = draw_seeds(probes, rng)
    values = as_float(image)
    model = as_noise(noise, image)
    scored = as_mask(mask, image)
    covariance = model.covariance(values)
    lattice = lattice_step(values)
    # However the input is rounded (up, down or to the nearest), nudge/8 and nudge/4 end up alike.
    nudge = lattice * (1 + 1j if np.iscomplexobj(values) else 1)
    seen = [run(values + nudge / 8) for run in denoisers]
    outputs: Iterable[np.ndarray] = seen
    if lattice:
        lattice *= any(map(np.array_equal, seen, (run(values + nudge / 4) for run in denoisers)))
        outputs = (run(values) for run in denoisers)
    coarsest = max(lattice, *map(lattice_step, seen))
    step = step or float(np.clip(2 * coarsest / (rms(covariance.sigma) or 1), BLACK_BOX_STEP, 1))
    moves = Probes(values, covariance, seeds, step, lattice)
    return Scorer(moves, scored, model.uncertainty), outputs


def reported(risk: Risk, forward: Forward) -> Risk:
    """The risk, marked if it is that of predicted data. Warns if the noise model must be wrong."""
    warn_if_impossible(risk)
    return replace(risk, predicted=forward is not None)


def sure(
    denoiser: Denoiser,
    image: Image,
    noise: NoiseLike,
    *,
    probes: int = 4,
    mask: ArrayLike | None = None,
    rng: Seed = 0,
    step: float | None = None,
    forward: Forward = None,
) -> Risk:
    r"""Estimate a denoiser's mean squared error without the clean image.

    .. math:: N \cdot \mathrm{mse} = \|f(y) - y\|^2 - \operatorname{tr}\Sigma
              + 2\,b^\top \frac{f(y + \varepsilon b) - f(y)}{\varepsilon},

    averaged over Rademacher probes :math:`b`, coloured to have the noise's covariance
    :math:`\Sigma`.

    Parameters
    ----------
    denoiser
        ``denoiser(image) -> image``. It gets a copy, so it may work in place.
    image
        The noisy image, of any dimension, real or complex.
    noise
        A scalar σ, a σ map or a :class:`Noise`. Standard deviations, never variances.
    probes
        How many probes to average. Each costs one call of the denoiser.
    mask
        The pixels to score. The denoiser still sees them all.
    rng
        The seed of the probes.
    step
        :math:`\varepsilon`, in units of σ. By default 0.03, or more if the denoiser rounds.
    forward
        For a reconstruction, the forward model ``forward(image) -> data``, written :math:`A`.
        Then ``denoiser(data) -> image`` is the reconstruction, and ``image`` holds the measured
        data :math:`y = Ax + n`, which may be complex and have any shape. The noise, the mask and
        the labels are those of the data. The result is the *predicted risk*, the mean of
        :math:`|A f(y) - Ax|^2`, and has ``predicted`` set.

    Notes
    -----
    The noise must be Gaussian, and the denoiser deterministic and free of jumps: a hard
    threshold is scored with a large variance.

    The predicted risk is blind to whatever :math:`A` does not measure. Prewhiten noise that is
    correlated between coils, and give σ = 0 to samples that were not acquired: see
    :doc:`reconstruction`.

    Examples
    --------
    Halving pure noise leaves a quarter of its variance.

    >>> noisy = sv.Noise(10).sample((300, 300))
    >>> print(f"{sv.sure(lambda image: image / 2, noisy, 10).mse:.0f}")
    25

    Here each pixel is measured twice. Their mean predicts both with half the noise's variance.

    >>> data = sv.Noise(10).sample((2, 300, 300))
    >>> risk = sv.sure(lambda y: y.mean(axis=0), data, 10, forward=lambda x: np.stack([x, x]))
    >>> print(f"{risk.mse:.0f}", risk.predicted)
    50 True

    References
    ----------
    Stein (1981), *Ann. Statist.* 9(6). Ramani, Blu and Unser (2008), *IEEE Trans. Image Process.*
    17(9), for the probe. Pizzolato et al. (2019), *IEEE ISBI*, for noise that varies.
    Ramani, Liu, Rosen, Nielsen and Fessler (2012), *IEEE Trans. Image Process.* 21, for the
    predicted risk.
    """
    run = predictor(denoiser, image, forward)
    scorer, (output,) = scorer_for([run], image, noise, probes, mask, rng, step)
    risk = scorer.score(output, ((probe, run(probe.moved)) for probe in scorer.probes))
    return reported(risk, forward)
