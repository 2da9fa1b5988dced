"""The correlation of the noise from one image of a sequence to the next.

It is measured in the finest spatial detail of the stillest pixels, which holds the least signal.
Images are (image, slice, row, column).
"""

import numpy as np
from scipy import fft, optimize

from svsure_lib._base.smoothing import smooth
from svsure_lib._base.tiles import fullest

from .correlation import FAINTEST_CORRELATION, Correlation
from .residual_fit import CHECKED_VOXELS

STILLEST = 0.3  # the fraction of the pixels from which a temporal spectrum is taken
MOTION_WIDTHS = (0, 1.5, 1.5)  # of the average that tells which those are
FAINTEST_POWER = 0.05  # of its highest, below which it is fitted by absolute and not relative error
CUTOFFS = np.linspace(0.08, 0.5, 22)  # cycles a frame, of the bands that make such a spectrum
LONGEST_LAG = 48  # frames
FALLING = 1.35  # from a temporal spectrum's second quarter to its last: a lag-1 near 0.12
# The energy of coarse detail in the slower half of the frequencies ÷ that in the faster. Noise
# gives less unless its lag-1 is over 0.7, so beyond this even the stillest pixels change.
CHANGING = 15.0
HARMLESS = 0.25  # the lag-1 up to which a false one cannot double σ²


def finest_detail(images: np.ndarray, live: np.ndarray) -> np.ndarray:
    """Its (image, pixel) values, in some of the pixels that are ``live`` in all the images."""
    box = fullest(live, CHECKED_VOXELS)
    detail = np.diff(np.diff(np.where(live[box], images[:, *box], np.nan), axis=2), axis=3)
    detail = detail[:, np.isfinite(detail[0])]
    return detail if detail.size else np.ones((len(images), 1))


def _fitted_lags(spectrum: np.ndarray) -> np.ndarray:
    """The correlation of the falling spectrum that fits best. Any such is a sum of flat bands."""
    bands = np.sinc(2 * np.outer(CUTOFFS, range(LONGEST_LAG)))
    design = [
        Correlation.separable([each]).dct_variances([len(spectrum) + 1])[1:] for each in bands
    ]
    weight = 1 / (spectrum + FAINTEST_POWER * spectrum.max())
    amounts, _ = optimize.nnls((design * weight).T, spectrum * weight)
    lags = amounts @ bands / amounts.sum()
    return lags if lags[1] > FAINTEST_CORRELATION else lags[:1]


def lags_of(images: np.ndarray, live: np.ndarray, is_steady_cine: bool) -> tuple[np.ndarray, bool]:
    """The correlation at lags 0, 1, 2, ..., and whether it may be that of a moving texture.

    It is fitted to the variance of each DCT coefficient along time but the first, in the pixels
    whose changes are least smooth in space. Unless this is a cine with the same noise in every
    frame, the images count as independent if that variance does not clearly fall.
    """
    waves = fft.dct(images[:, *(box := fullest(live, CHECKED_VOXELS))], axis=0)[1:]
    coarse = smooth(waves, (0, 0, 1, 1)) ** 2
    motion = smooth(coarse.sum(axis=0) / (np.sum(waves**2, axis=0) + 1e-30), MOTION_WIDTHS)
    still = live[box] & (motion <= np.quantile(motion[live[box]], STILLEST))
    detail = finest_detail(waves, still) ** 2 + 1e-30
    spectrum = np.mean(detail / smooth(detail.mean(axis=0), 2), axis=1)
    _, middle, _, fast = map(np.median, np.array_split(spectrum, 4))
    lags = _fitted_lags(spectrum) if is_steady_cine or middle > FALLING * fast else np.ones(1)
    slower, faster = map(np.mean, np.array_split(coarse[:, still], 2))
    return lags, slower > CHANGING * faster and any(lags[1:] > HARMLESS)
