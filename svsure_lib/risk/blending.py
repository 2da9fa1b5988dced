"""The weighted sum of several denoisers that has the lowest svSURE: SURE-LET.

The risk of ``y + Σ aₖ (fₖ(y) − y)`` is quadratic in the weights a, so one small solve finds them
(Blu and Luisier, 2007). Each region of the image, such as flat or detailed, has its own weights.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from scipy import linalg, optimize

from svsure_lib._base.progress import progress_bar
from svsure_lib._base.threads import in_order

from .estimate import Risk
from .scoring import Scorer

MOST_PIXELS = 2**19  # more than enough to fit a few dozen weights
SIDE_BY_SIDE = 2**21  # pixels. Beyond this, the threads share each run, which takes less memory.
Outputs = dict[str, np.ndarray]
# Each denoiser's output, and each region's membership at each pixel (adding up to 1).
Run = tuple[Outputs, Sequence[np.ndarray]]


def memberships(feature: np.ndarray, knots: Sequence[float] | np.ndarray) -> list[np.ndarray]:
    """Soft classes of a positive feature, each peaking at one knot, and linear in its logarithm.

    They are continuous, as SURE needs.
    """
    place = np.interp(np.log(feature + 1e-12), np.log(knots), range(len(knots))).astype("f4")
    return [np.maximum(1 - abs(place - peak), 0) for peak in range(len(knots))]


def mean_weights(
    weights: Sequence[xr.DataArray], sizes: Sequence[int] | None = None
) -> xr.DataArray:
    """The mean over several blends, by their ``sizes``. A denoiser that one lacks counts as 0."""
    table = xr.concat(weights, "blend", join="outer", fill_value=0)
    return table.reduce(np.average, "blend", weights=sizes)


def best_weights(gram: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Minimise ``aᵀ gram a + 2 linearᵀ a`` over weights from 0 up that total at most 1."""
    if not (sizes := np.sqrt(gram.diagonal())).any():
        return np.zeros(len(gram))
    # The last weight is the untouched image's, and a heavy last row makes the total 1.
    scale = np.min(sizes[sizes > 1e-3 * np.median(sizes[sizes > 0])]) ** 2
    root = linalg.cholesky(gram / scale + np.diag(1e-6 * (1 + sizes**2 / scale)))
    design = np.vstack([np.pad(root, ((0, 0), (0, 1))), np.full(len(gram) + 1, 1e4)])
    target = np.append(linalg.solve_triangular(root, -linear / scale, trans="T"), 1e4)
    return optimize.nnls(design, target, maxiter=1000)[0][:-1]


def _fitted(
    grams: np.ndarray, divergence: np.ndarray, variance: np.ndarray, is_own: np.ndarray
) -> tuple[np.ndarray, float]:
    """The (region, denoiser) weights, and the optimism that fitting them gives the total risk.

    Each free weight is a degree of freedom, which costs twice its region's ``variance``. A caller's
    denoiser gets no weight if it is harmful alone, and all if the blend beats it only by chance.
    """
    alone = np.einsum("rkk->k", grams) + 2 * divergence.sum(axis=0)  # each risk, less the input's
    used = ~is_own | (alone < 0)
    weights = np.zeros_like(divergence)
    weights[:, used] = list(map(best_weights, grams[:, used][..., used], divergence[:, used]))
    free = np.count_nonzero(weights, axis=1) - (weights.sum(axis=1) > 0.999)
    optimism = float(2 * free @ variance)
    mixed = np.einsum("rk,rkl,rl", weights, grams, weights) + 2 * np.sum(divergence * weights)
    if is_own[alone.argmin()] and alone.min() < min(mixed + optimism, 0):
        weights[:] = np.arange(len(alone)) == alone.argmin()
        optimism = 0.0
    return weights, optimism


@dataclass(frozen=True, eq=False)
class Blend:
    """A blended image, its risk, and the mean weight of each ``denoiser``.

    ``probe`` is one probe b, and ``response`` is the blend's Jacobian–vector product J b.
    """

    image: np.ndarray
    risk: Risk
    weights: xr.DataArray
    probe: np.ndarray
    response: np.ndarray


def blend(
    denoisers: Callable[[np.ndarray], Run],
    scorer: Scorer,
    finish: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda blended, _: blended,
    own: Sequence[str] = (),
) -> Blend:
    """Run the denoisers on the image and on each probe of it, fit their weights, and score that.

    ``finish(blended, noisy)`` is a last step, which the risk includes. ``own`` names the caller's
    denoisers. Their part of the blend is not finished, and they never run on two threads at once.
    """
    probes = list(scorer.probes)
    scored = np.flatnonzero(scorer.mask)
    inputs = [scorer.probes.image, *(probe.moved for probe in probes)]
    runs = []
    with progress_bar("blending", len(inputs)) as bar:
        for run in (in_order if not own and scorer.mask.size <= SIDE_BY_SIDE else map)(
            denoisers, inputs
        ):
            runs.append(run)
            bar.update()
    if len(scored) > MOST_PIXELS:
        scored = np.sort(np.random.default_rng(0).choice(scored, MOST_PIXELS, replace=False))

    def sampled(values: np.ndarray, run: Run) -> tuple[np.ndarray, np.ndarray]:
        outputs = np.array([each.take(scored) for each in run[0].values()])
        regions = np.array([np.broadcast_to(each, values.shape).ravel()[scored] for each in run[1]])
        return outputs - values.take(scored), regions

    # Stein's lemma, region by region: E[noise · region · change] is the divergence of the product.
    changes, regions = sampled(inputs[0], runs[0])
    divergence = np.zeros((len(regions), len(changes)))
    energies = np.zeros(len(changes))
    for probe, run in zip(probes, runs[1:], strict=True):
        moved, their_regions = sampled(probe.moved, run)
        b = probe.coloured.take(scored).conj()
        divergence += ((their_regions * b) @ moved.T - (regions * b) @ changes.T).real
        energies += np.sum(np.abs((moved - changes) / scorer.probes.step) ** 2, axis=1)
    grams = np.array([((changes * region) @ changes.conj().T).real for region in regions])
    divergence /= scorer.probes.step * len(probes)
    followed = np.minimum(energies / (len(probes) * np.sum(np.abs(changes) ** 2, 1) + 1e-30), 1)
    variance = regions @ scorer.noise.sigma.take(scored) ** 2 / (regions.sum(axis=1) + 1e-30)
    # A weight is fitted to this noise, and to the probes as far as the changes follow them.
    variance = variance * scorer.noise.overlap * (1 + followed.mean() / len(probes))
    is_own = np.isin(list(runs[0][0]), own)
    weights, optimism = _fitted(grams, divergence, variance, is_own)
    means = xr.DataArray(regions.mean(axis=1) @ weights, {"denoiser": list(runs[0][0])})
    unfinished = float(means[is_own].sum())

    def blended(values: np.ndarray, run: Run) -> np.ndarray:
        result = values.copy()
        for output, column in zip(run[0].values(), weights.T.tolist(), strict=True):
            if any(column):
                result += sum(a * region for a, region in zip(column, run[1], strict=True) if a) * (
                    output - values
                )
        return unfinished * result + (1 - unfinished) * finish(result, values)

    image, *responses = map(blended, inputs, runs)
    risk = scorer.score(image, zip(probes, responses, strict=True))
    return Blend(
        image,
        replace(risk, mse=risk.mse + optimism / scorer.pixels),
        means,
        probes[0].coloured,
        (responses[0] - image) / scorer.probes.step,
    )
