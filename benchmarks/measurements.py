"""What is measured from a series: from the noisy data, after denoising, and after MP-PCA.

Each study gives errors for each tool, one for each draw or voxel. The table holds their mean, which
is the bias, and their standard deviation, which is the scatter.
"""

from functools import partial

import numpy as np

import svsure_lib as sv
from svsure_lib.lumen import lumen_area

from . import scans
from . import series_cases as cases
from .flows import AORTAS, REACH
from .noisy import add_noise, mse
from .series_maps import anisotropy, t2_map
from .series_peers import dipy_mppca
from .studies import Activation, Calcium, Perfusion, complex_diffusion

DRAWS = range(1000, 1006)  # the constants were chosen on seeds below 100
SNR = 15  # of the first volume of a map's series


def _versions(noisy, denoise=sv.denoise_series):
    return {"noisy": noisy, "svsure": denoise(noisy).image, "MP-PCA": dipy_mppca(noisy)}


def _over_draws(draws, **measures):
    """``draws`` gives (study, versions), and each measure takes a study and one version."""
    found = {name: {} for name in measures}
    for study, versions in draws:
        for name, measure in measures.items():
            for tool, version in versions.items():
                found[name].setdefault(tool, []).append(measure(study, version))
    return found


def _left(study, version):
    return mse(version, study.truth) / mse(study.noisy, study.truth)


def activation(effect):
    studies = (Activation.draw(seed, effect) for seed in DRAWS)
    return _over_draws(
        ((each, _versions(each.noisy)) for each in studies),
        **{
            "effect (%)": lambda study, series: 100 * (study.effect_kept(series) - 1),
            "false positives (%)": lambda study, series: 100 * study.false_positives(series),
        },
    )


def calcium(photons, seeds=DRAWS):
    studies = (Calcium.draw(seed, photons) for seed in seeds)
    return _over_draws(
        ((each, _versions(each.noisy)) for each in studies),
        **{
            "peak (%)": lambda study, movie: 100 * (study.peak_kept(movie) - 1),
            "error left": _left,
        },
    )


def perfusion():
    studies = (Perfusion.draw(seed) for seed in DRAWS)
    return _over_draws(
        ((each, _versions(each.noisy)) for each in studies),
        **{"deficit (%)": lambda study, series: 100 * (study.deficit_kept(series) - 1)},
    )


def phase():
    """The error of the magnitudes, ÷ that of the noisy ones."""
    left = {}
    for seed, radians in zip(DRAWS, (1, 2, 3), strict=False):
        noisy, truth = complex_diffusion(seed, radians)
        versions = {
            "noisy": abs(noisy),
            "svsure": abs(sv.denoise_series(noisy).image),
            "svsure, from magnitudes": sv.denoise_series(abs(noisy)).image,
            "MP-PCA": dipy_mppca(abs(noisy)),
        }
        for tool, version in versions.items():
            left.setdefault(tool, []).append(mse(version, truth) / mse(abs(noisy), truth))
    return {"error left": left}


def _map(quantity, truth, fit, is_wanted, lag):
    """From Rician data. The bias of MP-PCA's result is removed for it, with the true σ."""
    (real, sigma), (imaginary, _) = (cases.noise_like(truth, SNR, lag, [201, k]) for k in (0, 1))
    versions, true = _versions(np.hypot(truth + real, imaginary)), fit(truth)
    versions["MP-PCA"] = sv.noise.Magnitude().unbias(versions["MP-PCA"], sigma)
    wanted = is_wanted(true) & (truth[0] > 0.7 * np.median(truth[0][truth[0] > 0]))
    return {quantity: {tool: (fit(each) - true)[wanted] for tool, each in versions.items()}}


def t2(lag):
    echoes, fit = sv.phantoms.echoes(cases.ECHO_TIMES), partial(t2_map, times=cases.ECHO_TIMES)
    return _map("T2 (ms)", echoes, fit, lambda t2: t2 < 120, lag)


def fa(lag):
    fibres = cases.fibres(*cases.MEDIUM, (48, 48, 10), seed=31)
    return _map("FA", fibres, lambda each: anisotropy(each, *cases.MEDIUM), lambda a: a > 0.4, lag)


def strain():
    """By a threshold at the true level of the edge, which is how denoising can help or harm."""

    def of(frames):
        areas = lumen_area(frames, (30, 26), level=50, reach=13)
        return areas.max() / areas.min() - 1

    truth = sv.phantoms.artery(rng=2)
    draws = ((truth, _versions(add_noise(truth, 15, seed), sv.denoise_cine)) for seed in DRAWS)
    return _over_draws(draws, **{"strain (%)": lambda true, each: 100 * (of(each) / of(true) - 1)})


def stroke_volume():
    """Against the noisy sum, in the two aortas of a real scan, each cropped and whole."""
    magnitude, phases = (scans.stored("aorta_flow", key) for key in ("magnitude", "phase"))
    velocity = (phases / 2048 - 1) * 1500
    whole, draws = _versions(velocity, sv.denoise_cine), []
    for point in map(np.array, AORTAS.values()):
        view = np.s_[:, *map(slice, point - REACH, point + REACH)]
        lumen = sv.lumen.measure_lumen(magnitude, point, spacing=1).fractions(velocity.shape[1:])
        draws.append(((lumen, velocity), whole))
        draws.append(((lumen[view], velocity[view]), _versions(velocity[view], sv.denoise_cine)))

    def error(study, frames):
        lumen, noisy = study
        return 100 * (np.sum(lumen * frames) / np.sum(lumen * noisy) - 1)

    return _over_draws(draws, **{"stroke volume (%)": error})


STUDIES = {
    "fMRI, 2%": partial(activation, 0.02),
    "fMRI, 1%": partial(activation, 0.01),
    "calcium, 20 photons": partial(calcium, 20),
    "calcium, 2 photons": partial(calcium, 2),
    "spin labelling": perfusion,
    "complex diffusion": phase,
    "echoes, white": partial(t2, 0),
    "echoes, correlated": partial(t2, cases.LAG_ONE),
    "diffusion, white": partial(fa, 0),
    "diffusion, correlated": partial(fa, cases.LAG_ONE),
    "artery": strain,
} | ({"real phase contrast": stroke_volume} if scans.FOLDER else {})


def rows_of(study):
    for quantity, by_tool in STUDIES[study]().items():
        for tool, errors in by_tool.items():
            row = {"study": study, "quantity": quantity, "tool": tool}
            yield row | {"bias": np.mean(errors), "scatter": np.std(errors, ddof=1)}


def studies():
    return [row for study in STUDIES for row in rows_of(study)]


TABLES = [studies]
