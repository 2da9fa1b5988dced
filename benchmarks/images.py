"""``denoise`` beside scikit-image, all blind: the fraction of the error that is left."""

import warnings

import numpy as np
from joblib import Parallel, delayed
from skimage import restoration

import svsure_lib as sv

from . import cases, families
from .noisy import rms

FRESH = range(2000, 2012)  # the constants were chosen, and the tests run, on seeds below 100


def _baselines(noisy):
    """Each with the settings that scikit-image's documentation suggests."""
    sigma = restoration.estimate_sigma(noisy)
    weights = {"weight": sigma * np.geomspace(0.1, 10, 14)}
    _, (tried, losses) = restoration.calibrate_denoiser(
        noisy, restoration.denoise_tv_chambolle, weights, extra_output=True
    )
    return {
        "wavelet": restoration.denoise_wavelet(noisy, rescale_sigma=True),
        "non-local means": restoration.denoise_nl_means(noisy, 5, 6, 0.8 * sigma, sigma=sigma),
        "calibrated TV": restoration.denoise_tv_chambolle(noisy, **tried[np.argmin(losses)]),
    }


def std_by_quarter(result, truth):
    """The RMS of ``std`` ÷ that of the true error, from its lowest quarter to its highest."""
    noisy = result.noise.sigma > 0
    std, error = result.std[noisy], np.abs(result.image - truth)[noisy]
    return [
        rms(std[part]) / (rms(error[part]) + 1e-30) for part in np.array_split(np.argsort(std), 4)
    ]


def row(case):
    # A real scan's reference is a mean of magnitudes, and so holds their bias itself.
    result = sv.denoise(case.noisy, mask=case.mask, unbias=False if case.is_real else None)
    before, is_known = case.error(case.noisy), np.isfinite(result.risk.stderr)
    with warnings.catch_warnings(action="ignore"):
        peers = {name: case.error(image) / before for name, image in _baselines(case.noisy).items()}
    return {
        "image": case.name,
        "real": case.is_real,
        "law": str(result.noise.law) if is_known else "not measured",
        "svsure": case.error(result.image) / before,
        "stated": result.risk.mse / before if is_known else None,
        "stderr": result.risk.stderr / before if is_known else None,
        "verdict": result.verdict,
        "std ÷ true": std_by_quarter(result, case.reference)
        if is_known and not case.is_real
        else None,
        **peers,
    }


def validation():
    return Parallel(-1)(map(delayed(row), cases.validation()))


def test():
    return Parallel(-1)(map(delayed(row), cases.test()))


def _of_families(kinds, seeds):
    members = (each for family in kinds for each in families.members(family, seeds))
    return Parallel(-1)(map(delayed(row), members))


def hard_families():
    return _of_families(families.FAMILIES, FRESH)


def look_alikes():
    """With more draws, since only those with faint noise can be harmed."""
    return _of_families(families.LOOK_ALIKES, range(FRESH.start, FRESH.start + 40))


TABLES = [validation, test, hard_families, look_alikes]
