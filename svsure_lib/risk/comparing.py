"""Which of two denoisers is better on this image, and how sure that is."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from svsure_lib._base.arrays import Image, rms
from svsure_lib.noise.model import NoiseLike

from .black_box import Denoiser, Forward, predictor, reported, scorer_for
from .estimate import Risk
from .probes import Probe, Seed
from .scoring import LEAST_EXPOSURE, ArrayDenoiser, Scorer, Traces, inner, pooled


@dataclass(frozen=True)
class Comparison:
    """The result of :func:`compare`.

    Attributes
    ----------
    difference
        The estimated MSE of ``f`` minus that of ``g``. It is negative if ``f`` is better. With
        ``forward``, both are errors of the predicted data.
    stderr
        Its standard error, from the noise draw, the probes and any uncertainty in σ.
        ``difference ± 1.96 stderr`` is a 95% interval. It is infinite if the noise could not be
        measured.
    risks
        The :class:`Risk` of ``f`` and that of ``g``.
    """

    difference: float
    stderr: float
    risks: tuple[Risk, Risk]


def _symmetry(scorer: Scorer, probe: Probe, change: np.ndarray, respond: ArrayDenoiser) -> float:
    """tr D² ÷ tr DᵀD for D = Lᵀ (J_f − J_g) L, from the Jacobian–vector products Dz and D(Dz).

    One probe estimates only the second trace. Between two patch denoisers it is far the larger.
    ``change`` is what ``probe`` did to f − g, and ``respond`` gives the same for any moved image.
    """
    product = scorer.product(change)
    if not (size := rms(product)):
        return 1.0
    again = scorer.probes.made_from(product / size, np.random.default_rng(0))
    twice = size * scorer.product(respond(again.moved))
    return float(np.clip(inner(probe.white, twice) / inner(product, product), 0, 1))


def _stderr(scorer: Scorer, gap: np.ndarray, traces: Traces, symmetry: float) -> float:
    """The standard error of a difference of risks, from ``gap`` = f(y) − g(y) and its probes."""
    trace, square, scatter = traces
    probes = scorer.probes
    coloured = scorer.noise.colour_transposed(gap)
    draw = 4 * inner(coloured, coloured) + 4 * symmetry * square
    scatter = max(scatter - 4 * (1 - symmetry) * square / len(probes), scatter / 2)
    # Two denoisers may keep equal amounts of noise, but in other places or frequencies.
    unsigned = np.sqrt(square * scorer.pixels * probes.parts / probes.noise.overlap)
    exposure = 2 * max(abs(trace), LEAST_EXPOSURE * unsigned) or 1e-300
    return float(np.sqrt(draw + scatter + (scorer.uncertainty * exposure) ** 2)) / scorer.pixels


def compare(
    f: Denoiser,
    g: Denoiser,
    image: Image,
    noise: NoiseLike,
    *,
    mask: ArrayLike | None = None,
    rng: Seed = 0,
    probes: int = 4,
    forward: Forward = None,
) -> Comparison:
    r"""Estimate the difference between two denoisers' errors, without the clean image.

    Two risks on one image share most of their error, so their difference is known far better
    than their own error bars suggest. With :math:`d = f(y) - g(y)`, the noise draw gives it

    .. math:: N^2 \cdot \mathrm{variance} = 4\,d^\top \Sigma\, d
              + 4 \operatorname{tr}\bigl((\Sigma (J_f - J_g))^2\bigr).

    Parameters
    ----------
    f, g
        Each is ``denoiser(image) -> image``.
    image, noise, mask, rng, probes, forward
        As for :func:`sure`. Both denoisers get the same probes, and one more for the error bar.

    Notes
    -----
    The interval is for this image. A denoiser that was tuned or trained on it is flattered: give
    another ``rng`` than the tuning had, and see :doc:`training`.

    Examples
    --------
    For a signal as strong as its noise, shrinking by 0.5 beats 0.6 by 0.02.

    >>> noisy = sv.Noise(2**0.5).sample((300, 300))
    >>> found = sv.compare(lambda image: 0.5 * image, lambda image: 0.6 * image, noisy, 1)
    >>> print(f"{found.difference:.2f} ± {found.stderr:.3f}")
    -0.02 ± 0.001

    References
    ----------
    Bellec and Zhang (2021), *Ann. Statist.* 49(4), for the variance of SURE and of a difference.
    """
    run_f, run_g = runs = [predictor(each, image, forward) for each in (f, g)]
    scorer, (of_f, of_g) = scorer_for(runs, image, noise, probes, mask, rng)

    def changes(moved: np.ndarray) -> tuple[np.ndarray, ...]:
        in_f = run_f(moved) - of_f
        in_g = run_g(moved) - of_g
        return in_f, in_g, in_f - in_g

    traces = []
    for probe in scorer.probes:
        last = changes(probe.moved)
        traces.append([scorer.traces(probe, each) for each in last])
    from_f, from_g, from_gap = zip(*traces, strict=True)
    first, second = (
        reported(scorer.risk(*each), forward) for each in ((of_f, from_f), (of_g, from_g))
    )
    symmetry = _symmetry(scorer, probe, last[2], lambda moved: changes(moved)[2])
    stderr = _stderr(scorer, of_f - of_g, pooled(from_gap), symmetry)
    return Comparison(first.mse - second.mse, stderr, (first, second))
