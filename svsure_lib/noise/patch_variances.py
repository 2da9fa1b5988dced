"""The variance of each DCT patch, and whether it looks like that of noise alone."""

import numpy as np

from .patches import RADIUS, Patches, around, noise_weights
from .spectrum import LOWER, LOWEST, POWER_REACH, Spectrum, anisotropy_terms
from .variance_map import LocalVariances

# In patches, the widths of averages: the variance itself, and the two tests for anatomy.
LOCAL_WIDTH, EXCESS_WIDTH, ANISOTROPY_WIDTH = 0.5, 1.7, 1.5
OVERLAP_GAIN = 1.5  # overlapping patches differ in part, so are worth this many times their area
DOF_PER_WEIGHT = 1.4  # since few coefficients have their full weight
# Between these, the patches around go from looking like noise alone to looking like anatomy.
EXCESS_AT_LOW_FREQUENCIES, ANISOTROPY = (1.18, 1.55), (0.2, 0.4)
SHADED = 2.5  # the lowest frequencies' energy ÷ the noise's, beyond which a patch is not flat


def local_variances(patches: Patches, spectrum: Spectrum, upper: np.ndarray) -> LocalVariances:
    """Each patch's variance as a multiple of the spectrum, and whether it looks like noise alone.

    Anatomy shows as more variance at low frequencies than at high ones, or as local anisotropy.

    Parameters
    ----------
    patches, spectrum
        The coefficients, and the spectrum that has been fitted to them so far.
    upper
        A generous guess at each patch's variance, by which coefficients with anatomy are told.
    """
    energy = patches.energy / spectrum.quiet.astype("f4")
    ratio = energy / upper[:, None].astype("f4")
    weight = noise_weights(ratio)
    band, size = spectrum.band, patches.size
    low_band = around(POWER_REACH, LOWER) @ band * (RADIUS > 1)
    total = weight @ band
    variance, at_low = ((weight * energy) @ each / (weight @ each) for each in (band, low_band))
    local = patches.nearby(variance, total, LOCAL_WIDTH * size)
    excess = np.divide(
        *(patches.nearby(each / local, total, EXCESS_WIDTH * size) for each in (at_low, variance))
    )
    covariance, spread = (term @ band for term in anisotropy_terms(ratio, np.sqrt(weight)))
    anisotropy = patches.nearby(covariance / spread, spread, ANISOTROPY_WIDTH * size)
    noise_only = np.interp(excess, EXCESS_AT_LOW_FREQUENCIES, [1, 0])
    noise_only *= np.interp(anisotropy, ANISOTROPY, [1, 0])
    lowest = (RADIUS > 0) & (RADIUS < LOWEST)
    shading = np.mean(patches.energy[:, lowest] / spectrum.noise[lowest], axis=1)
    about_mean = patches.all_energy.reshape(len(energy), -1)[:, 1:].sum(axis=1)
    return LocalVariances(
        level=patches.on_grid(patches.level),
        pixel_variance=patches.on_grid((about_mean + spectrum.noise[0] * local) / size**2),
        skewness=patches.on_grid(patches.skewness),
        variance=patches.on_grid(variance),
        dof=patches.on_grid(DOF_PER_WEIGHT * total),
        noise_only=patches.on_grid(noise_only),
        is_flat=patches.on_grid(shading < SHADED * local) > 0,
        stride=patches.stride,
        redundancy=max(patches.density**2 / OVERLAP_GAIN, 1),
    )
