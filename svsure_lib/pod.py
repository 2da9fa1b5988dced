"""Proper orthogonal decomposition (POD) of a sequence of images."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from svsure_lib._base.arrays import Image, as_float, with_labels


@dataclass(frozen=True, eq=False)
class POD:
    """A sequence as its mean image plus a sum of modes, each with its temporal component.

    Attributes
    ----------
    mean
        The mean frame.
    modes
        Orthonormal images, (mode, ...), from the strongest to the weakest.
    courses
        The temporal components: how much of each mode each frame holds, (time, mode).
    variances
        The eigenvalues of the covariance between pixels: each component's mean square.
    """

    mean: np.ndarray
    modes: np.ndarray
    courses: np.ndarray
    variances: np.ndarray

    def reconstruct(self, rank: int) -> np.ndarray:
        """The frames, from the mean and the first ``rank`` modes."""
        if not isinstance(rank, int | np.integer) or rank < 0:
            raise ValueError(f"rank must be a whole number, 0 or more, not {rank}")
        return self.mean + np.tensordot(self.courses[:, :rank], self.modes[:rank], 1)


def as_frames(frames: ArrayLike) -> np.ndarray:
    """A checked, real sequence with time on axis 0."""
    values = as_float(frames, "the sequence")
    if values.ndim < 2 or len(values) < 2 or np.iscomplexobj(values):
        raise ValueError(f"need two or more real frames along axis 0, not shape {values.shape}")
    return values


def time_basis(snapshots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors of AAᴴ for (time, pixel) data A, the largest first.

    This is the method of snapshots (Sirovich 1987): the eigenproblem is time × time, never
    pixel × pixel. The eigenvectors are the orthonormal temporal components.
    """
    eigenvalues, components = np.linalg.eigh(snapshots @ snapshots.conj().T)
    return np.clip(eigenvalues[::-1], 0, None), components[:, ::-1]


def decompose(frames: ArrayLike) -> POD:
    """The POD of a sequence with time on axis 0. Modes that hold only rounding are left out.

    Examples
    --------
    >>> frames = np.multiply.outer([1.0, 2.0, 6.0], np.eye(4))
    >>> sv.pod.decompose(frames).modes.shape
    (1, 4, 4)

    References
    ----------
    Durrande, Le Riche and Avril's talk, for its use on a cine.
    """
    values = as_frames(frames)
    mean = values.mean(axis=0)
    snapshots = (values - mean).reshape(len(values), -1)
    eigenvalues, components = time_basis(snapshots)
    kept = eigenvalues > 1e-12 * eigenvalues[0]
    singular = np.sqrt(eigenvalues[kept])
    components = components[:, kept]
    peaks = components[np.abs(components).argmax(axis=0), np.arange(len(singular))]
    components = components * np.sign(peaks)  # an eigenvector's sign depends on the machine
    modes = ((components / singular).T @ snapshots).reshape(len(singular), *mean.shape)
    return POD(mean, modes, components * singular, singular**2 / len(values))


def truncate(frames: Image, rank: int) -> Image:
    """Denoise a sequence by keeping its mean and its first ``rank`` modes.

    Examples
    --------
    >>> truth = sv.phantoms.artery()
    >>> noisy = truth + sv.Noise(10).sample(truth.shape)
    >>> bool(np.std(sv.pod.truncate(noisy, 3) - truth) < 4)
    True
    """
    return with_labels(decompose(frames).reconstruct(rank), frames)
