"""Solves the operator's equation: lagged coefficients, a multigrid pass, Anderson mixing."""

from itertools import count

import numpy as np

from . import stencils
from .stencils import FIDELITY

MAX_STEPS = 1000
# Anderson mixing can hover where the equation is nearly, but not, solved. So after PATIENCE
# steps, spells of plain half steps, which follow the diffusion out of there, take turns with it.
PATIENCE, SPELL = 30, 10
# Jacobi weights near the roots of a Chebyshev polynomial: together they damp every wavelength
# that the next coarser grid cannot hold.
SWEEPS = np.array([0.52, 2.2, 0.66, 1.0], np.float32)
STIFF = 0.25  # a data term this strong makes the sweeps converge with no coarser grid


class Grid:
    """One level of the multigrid hierarchy: a linear system, and the coarser grid that helps it.

    The system only proposes steps, so single precision does not limit the final accuracy.
    """

    def __init__(self, size: np.ndarray, spacing: np.ndarray, fidelity: float):
        self.shape = size + 2
        i, j = np.tri(len(size)).nonzero()
        # Moving between grids takes three axes, so a 2-D image is one slice.
        self.fields = np.zeros((2 + len(i), *(1, *self.shape)[-3:]), np.float32)
        self.system = self.fields.reshape(len(self.fields), -1)
        self.step = np.zeros_like(self.fields[0])
        self.spare = np.zeros_like(self.system[0])
        self.strides = tuple(np.uint64(n // 4) for n in self.step.strides[-len(size) :])
        self.coarser = None
        finest = spacing[size > 1].min(initial=np.inf)
        if fidelity * finest**2 < STIFF:
            halved = (size > 1) & (spacing < 1.5 * finest)  # thick slices wait their turn
            self.halved, factor = tuple(map(np.uint8, (0, *halved)[-3:])), 1 + halved
            self.scales = 0.125 / np.array([1, 1, *factor[i] * factor[j]], np.float32)
            self.coarser = Grid(-(-size // factor), spacing * factor, fidelity)

    def propose(self) -> np.ndarray:
        """Solve the system roughly: smooth errors on the coarser grid, then sweep out the rest."""
        if self.coarser is None:
            self.step[:] = 0
        else:
            stencils.restrict(self.fields, self.coarser.fields, self.halved, self.scales)
            stencils.prolong(self.coarser.propose(), self.step, self.halved)
        stencils.relax(self.step.ravel(), self.spare, self.system, self.strides, SWEEPS)
        return self.step


def solve(
    image: np.ndarray,
    fidelity: np.ndarray,
    theta: float,
    spacing: np.ndarray,
    start: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, int]:
    """Solve ``fidelity (u − image) = Δu − h ∇uᵀH∇u`` on a 2-D or 3-D grid, from ``start``.

    It stops when u is the exact solution for an image within ``tolerance`` of the given one at
    every pixel. Returns u, and the number of pixels at which that is still untrue.
    """
    grid = Grid(np.array(image.shape), spacing, fidelity.min())
    padded = np.empty((3, *grid.shape))
    inside = (slice(1, -1),) * image.ndim
    padded[:, *inside] = start, image, fidelity
    u, target, weights = flat = padded.reshape(3, -1)
    for each in flat:
        stencils.mirror(each, grid.strides)
    grid.system[FIDELITY] = weights
    sharpness = 0.5 / theta / theta
    scales = tuple(1 / spacing)
    history = np.zeros((2, 2, u.size), np.float32)
    mixed = 0
    for turn in count():
        stencils.linearise(
            u, target, weights, sharpness, scales, grid.strides, grid.system, grid.spare
        )
        unsettled = stencils.count_unsettled(grid.system, tolerance)
        if not unsettled or turn == MAX_STEPS:
            break
        step = grid.propose().ravel()
        if turn >= PATIENCE:
            step /= 2
            if (turn - PATIENCE) % (2 * SPELL) < SPELL:
                history[:], mixed = 0, 0  # with no history, the step is taken as it is
        stencils.accelerate(u, step, *history, mixed)
        mixed += 1
    return padded[0][inside], unsettled
