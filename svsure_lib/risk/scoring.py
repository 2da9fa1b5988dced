"""svSURE: the error of a denoiser, from its output and its responses to the probes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svsure_lib.noise.covariance import Covariance

from .estimate import Risk
from .probes import Probe, Probes

ArrayDenoiser = Callable[[np.ndarray], np.ndarray]
# An error in the level of σ² cancels for a denoiser that keeps half the noise. One in its map or
# its spectrum does not, so this fraction of the uncertainty always counts.
LEAST_EXPOSURE = 0.45
JUMP_PENALTY = 4  # standard errors


def inner(a: np.ndarray, b: np.ndarray) -> float:
    """The inner product, counting real and imaginary parts as separate pixels."""
    return float(np.sum((a.conj() * b).real))


class Traces(NamedTuple):
    trace: float  # tr ΣJ
    square: float  # tr (ΣJ)², or more if J is not symmetric
    scatter: float  # the variance that the probe gives to twice the trace


def pooled(traces: Sequence[Traces]) -> Traces:
    trace, square, scatter = np.mean(traces, axis=0).tolist()
    return Traces(trace, square, scatter / len(traces))


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores any number of denoisers alike: with the same probes, on the pixels of ``mask``.

    ``uncertainty`` is the relative standard error of σ².
    """

    probes: Probes
    mask: np.ndarray
    uncertainty: float = 0.0

    @cached_property
    def pixels(self) -> int:
        return int(np.count_nonzero(self.mask))

    @cached_property
    def noise(self) -> Covariance:
        """The noise of the scored pixels."""
        return self.probes.noise.scaled(self.mask)

    @cached_property
    def input_mse(self) -> float:
        return self.probes.parts * inner(self.noise.sigma, self.noise.sigma) / self.pixels

    @cached_property
    def _trace_of_square(self) -> float:
        """tr Σ² over the scored pixels."""
        variance = self.noise.sigma**2
        return self.probes.parts * inner(variance, variance) * self.probes.noise.overlap

    def cautious(self, output: np.ndarray, risk: Risk) -> float:
        """The risk, raised if the probe crossed a jump in the denoiser and so cannot be trusted.

        A denoiser that amplifies no change has a probe error below ``limit``, which falls with the
        fraction of the noise that it keeps. One that stops iterating a step sooner for the moved
        image is far above it, as is a POD that parts two modes of equal strength.
        """
        residual = (output - self.probes.image) * self.mask
        from_noise = risk.mse - inner(residual, residual) / self.pixels
        kept = np.clip((1 + from_noise / (risk.input_mse or 1)) / 2, 0, 1)
        limit = float(np.sqrt(8 * self._trace_of_square * kept / len(self.probes))) / self.pixels
        return risk.mse + JUMP_PENALTY * max(risk.probe_stderr - limit, 0)

    def assess(self, denoiser: ArrayDenoiser) -> tuple[np.ndarray, Risk]:
        """Denoise the image, and estimate the error of the result."""
        output = denoiser(self.probes.image)
        return output, self.score(output, ((each, denoiser(each.moved)) for each in self.probes))

    def score(self, output: np.ndarray, responses: Iterable[tuple[Probe, np.ndarray]]) -> Risk:
        """The risk, from the output and, for each probe, the output for the moved image."""
        return self.risk(output, [self.traces(probe, moved - output) for probe, moved in responses])

    def product(self, change: np.ndarray) -> np.ndarray:
        """The Jacobian–vector product Lᵀ J L z, from the change that the probe made."""
        return self.noise.colour_transposed(change) / self.probes.step

    def traces(self, probe: Probe, change: np.ndarray) -> Traces:
        """Monte Carlo estimates from one probe, and the ``change`` that it made to the output."""
        product = self.product(change)
        trace = inner(probe.white, product)
        square = inner(product, product)
        if self.probes.kind == "sign":  # ±1 probes read the Jacobian's diagonal without error
            diagonal = self.noise.sigma**2 * probe.white
            product -= diagonal * (inner(diagonal, product) / (inner(diagonal, diagonal) or 1))
        return Traces(trace, square, 8 * inner(product, product))

    def risk(self, output: np.ndarray, traces: Sequence[Traces]) -> Risk:
        trace, square, scatter = pooled(traces)
        residual = (output - self.probes.image) * self.mask
        total = self.input_mse * self.pixels
        from_noise = 2 * trace - total
        coloured = self.noise.colour_transposed(residual)
        draw = 4 * inner(coloured, coloured) + 4 * square - 2 * self._trace_of_square
        if draw < 0:  # the estimate of a variance can be; fall back on that of doing nothing
            draw = 2 * self._trace_of_square
        exposure = max(abs(from_noise), LEAST_EXPOSURE * total) or 1e-300
        variance = draw + scatter + (self.uncertainty * exposure) ** 2
        mse = (inner(residual, residual) + from_noise) / self.pixels
        stderr, probe_stderr = (np.sqrt([variance, scatter]) / self.pixels).tolist()
        return Risk(mse, stderr, probe_stderr, self.input_mse)
