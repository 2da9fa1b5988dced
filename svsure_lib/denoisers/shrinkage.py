"""Rules for :func:`~svsure_lib.denoisers.blocks.in_blocks`. None has a jump, so SURE applies.

Each takes the noisy DCT coefficients and a pilot's, both (block, image, frequency) and divided by
σ, and the noise's (block, 1, frequency) spectrum. It returns the shrunk coefficients, and the
weight of each block in the average.
"""

import numpy as np
from scipy import special

Shrunk = tuple[np.ndarray, np.ndarray]
THRESHOLD = 3.0  # standard deviations, at which a coefficient keeps half of itself
CLEAR = 5  # this power of a Wiener gain is a half where the pilot is 2.6 σ
FAINTEST_POWER = 0.05  # of the noise's mean power: whitening amplifies no frequency beyond that
FADE_IN = 0.1  # the fraction above the Marchenko–Pastur edge at which a component counts in full
WIDE_EFFECT = (0.005, 0.0002)  # the p-values between which a block's mean is faded in
EMPTY_BLOCK = 0.3  # its weight in local PCA, where each component that is kept adds 1


def _applied(gain: np.ndarray, noisy: np.ndarray, spectrum: np.ndarray) -> Shrunk:
    """Blocks that keep less noise get more weight."""
    return gain * noisy, 1 / (1 + np.einsum("bif,bif,bjf->b", gain, gain, spectrum))


def threshold(
    noisy: np.ndarray, pilot: np.ndarray, spectrum: np.ndarray, keep_mean: bool = False
) -> Shrunk:
    """Fade out the coefficients below the threshold. An image must keep its mean; a mode not."""
    gain = np.minimum(np.square(noisy) / (THRESHOLD**2 * spectrum), 1e4)
    gain *= np.square(gain)
    gain /= gain + 1
    gain[..., :keep_mean] = 1
    return _applied(gain, noisy, spectrum)


def wiener(
    noisy: np.ndarray, pilot: np.ndarray, spectrum: np.ndarray, keep_mean: bool = False
) -> Shrunk:
    """The gain S ÷ (S + noise), where S is the pilot's energy in the coefficient."""
    gain = 1 - spectrum / (np.square(pilot) + spectrum)
    gain[..., :keep_mean] = 1
    return _applied(gain, noisy, spectrum)


def faint_wiener(noisy: np.ndarray, pilot: np.ndarray, spectrum: np.ndarray) -> Shrunk:
    """The same, with the blocks' mean detail added to S, since a pilot has smoothed some away."""
    energy = np.square(pilot)
    energy += spectrum * np.mean(energy / (energy + spectrum), axis=0)
    return _applied(energy / (energy + spectrum), noisy, spectrum)


def kriging(noisy: np.ndarray, pilot: np.ndarray, spectrum: np.ndarray) -> Shrunk:
    """The same, with one S for all the detail of a block: each voxel is kriged by itself."""
    pooled = pilot.copy()
    pooled[..., 1:] = np.sqrt(np.mean(np.square(pilot[..., 1:]), axis=-1, keepdims=True))
    return wiener(noisy, pooled, spectrum)


def clear_detail(noisy: np.ndarray, pilot: np.ndarray, spectrum: np.ndarray) -> Shrunk:
    """Keep only what is shaped like the pilot's detail, where that stands well above the noise."""
    gain = 1 - spectrum / (np.square(pilot) + spectrum)
    gain[..., 0] = gain[..., 1:].max(axis=-1)  # a flat block has lost no contrast
    return _applied(gain**CLEAR, noisy, spectrum)


def local_pca(noisy: np.ndarray, pilot: np.ndarray, spectrum: np.ndarray, removed: int) -> Shrunk:
    """Keep, whole, the components above the Marchenko–Pastur edge, as Veraart et al. (2016) do.

    The coefficients are prewhitened, and what correlation is left counts as fewer voxels.
    ``removed`` modes have been projected out of the images. The edge is raised by the scale of
    its own scatter (Tracy–Widom). Blocks that found something get more weight, so that those
    which hold only a corner of it do not dilute it.

    An effect that is too faint for that edge may still fill its block. So the block's mean is kept
    whole too, if a χ² test finds that it changes between the images.
    """
    left = spectrum / (spectrum + FAINTEST_POWER)
    eigenvalues, components = np.linalg.eigh(noisy / (spectrum + FAINTEST_POWER) @ noisy.mT)
    total = left.sum(axis=-1)
    count = noisy.shape[1] - removed
    aspect = count * np.sum(left**2, -1) / total**2
    root = 1 + np.sqrt(aspect)
    edge = root**2 + np.sqrt(aspect) * (root**2 / count) ** (2 / 3)
    gain = np.clip((eigenvalues / total / edge - 1) / FADE_IN, 0, 1)
    kept = components * gain[:, None] @ components.mT @ noisy
    chi_squared = np.sum(noisy[..., 0] ** 2 / spectrum[..., 0], axis=1)
    significance = np.interp(chi_squared, special.chdtri(count, WIDE_EFFECT), (0, 1)).astype("f4")
    kept[..., 0] += significance[:, None] * (noisy[..., 0] - kept[..., 0])
    return kept, EMPTY_BLOCK + np.sum(gain**2, axis=1) + significance
