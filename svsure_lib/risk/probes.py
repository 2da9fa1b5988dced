"""Random images with the noise's covariance, for Monte Carlo estimates of tr ΣJ."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from svsure_lib.noise.covariance import Covariance

Seed: TypeAlias = int | np.random.Generator


class Probe(NamedTuple):
    white: np.ndarray  # z
    coloured: np.ndarray  # b = L z
    moved: np.ndarray  # y + ε b


def draw_seeds(count: int, rng: Seed) -> tuple[int, ...]:
    """One seed for each of ``count`` probes."""
    if not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"probes must be a whole number, at least 1, not {count}")
    return tuple(np.random.default_rng(rng).integers(2**63, size=count).tolist())


@dataclass(frozen=True, eq=False)
class Probes:
    """A fixed set of probes for one image. Each is drawn anew when needed, to save memory.

    ``step`` is ε. If the denoiser rounds its input to multiples of ``lattice``, the image is moved
    by whole multiples. ``kind`` is the distribution of z: "sign" is Rademacher's, ±1.
    """

    image: np.ndarray
    noise: Covariance
    seeds: tuple[int, ...]
    step: float
    lattice: float = 0.0
    kind: Literal["sign", "gaussian"] = "sign"

    @property
    def parts(self) -> int:
        """The real numbers in a pixel."""
        return 2 if np.iscomplexobj(self.image) else 1

    def __len__(self) -> int:
        return len(self.seeds)

    def __iter__(self) -> Iterator[Probe]:
        for seed in self.seeds:
            rng = np.random.default_rng(seed)
            shape = (self.parts, *self.image.shape)
            if self.kind == "sign":
                white = rng.integers(2, size=shape, dtype=np.int8) * 2.0 - 1
            else:
                white = rng.standard_normal(shape)
            yield self.made_from(self._joined(white), rng)

    def made_from(self, white: np.ndarray, rng: np.random.Generator) -> Probe:
        """The probe for a given z. ``rng`` rounds its move to the lattice."""
        coloured = self.noise.colour(white)
        move = coloured * self.step
        if self.lattice:  # rounding at random keeps the mean move exact
            steps = np.stack([move.real, move.imag][: self.parts]) / self.lattice
            move = self.lattice * self._joined(np.floor(steps + rng.random(steps.shape)))
        return Probe(white, coloured, self.image + move)

    def _joined(self, parts: np.ndarray) -> np.ndarray:
        return parts[0] if self.parts == 1 else parts[0] + 1j * parts[1]
