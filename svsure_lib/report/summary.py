"""What a run did, in words: for the terminal, and for the methods section of a paper."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from svsure_lib import __version__
from svsure_lib.pipelines.assessing import subject_of
from svsure_lib.pipelines.cine import DenoisedCine
from svsure_lib.pipelines.result import Denoised, verdict
from svsure_lib.pipelines.series import DenoisedVolume
from svsure_lib.risk.blending import mean_weights
from svsure_lib.risk.estimate import Risk

LEAST_WEIGHT = 0.02  # of a blend, for a denoiser to be named
GROUPS = "Groups of similar patches were kriged as in non-local Bayes (Lebrun et al., 2013)."
SERIES = (
    "The principal components that much of the anatomy shared were Wiener-filtered in blocks, with "
    "a pilot from thresholded DCT coefficients. The rest was denoised by local PCA (Veraart et "
    "al., 2016)."
)
ERROR_LEFT = "Error left in the subject"
COVERAGE = (
    "The error left is the result's mean squared error ÷ the input's, without the empty "
    "background. It counts the scanner's noise, and not motion, drift or physiology."
)
TESTING = (
    "Make statistical tests on the noisy series: an effect spreads within a block of the denoised "
    "one, whose noise has fewer degrees of freedom."
)


def changed(results: Sequence[Denoised]) -> list[Denoised]:
    """The results for which there was noise to remove."""
    return [result for result in results if result.risk.input_mse > 0]


def _error_left(results: Sequence[Denoised]) -> list[float]:
    """The mean error in the subject ÷ the input's, and its standard error."""
    return np.mean([(each.error_left, each.error_left_stderr) for each in results], axis=0).tolist()


def caveat(results: Sequence[Denoised]) -> str | None:
    """Why a risk is unknown; or negative, for the result where that is least like chance."""
    unknown = [result.risk for result in results if result.risk.stderr == np.inf]
    doubtful = unknown or [result.risk for result in results if result.risk.mse < 0]
    if not doubtful:
        return None
    text = min(doubtful, key=lambda risk: risk.stderr / (abs(risk.mse) or 1)).caveat
    return text if len(results) == 1 else f"For {len(doubtful)} of {len(results)}: {text}"


def notes(results: Sequence[Denoised]) -> list[str]:
    """What a reader of the figures must know."""
    done = changed(results)
    is_joint = any(isinstance(result, DenoisedVolume) for result in done)
    return list(filter(None, [caveat(results) or COVERAGE * bool(done), TESTING * is_joint]))


def number(value: float, digits: int = 3) -> str:
    """So many significant digits, without an exponent for everyday sizes."""
    return f"{float(f'{value:.{digits}g}'):.{max(digits, 6)}g}"


def _sigma(results: Sequence[Denoised]) -> str:
    """Its median and range in the subject."""
    inside = []
    for result in results:
        sigma = np.asarray(result.noise.sigma)
        is_cine = isinstance(result, DenoisedCine)
        inside.append(sigma[subject_of(np.asarray(result.image), sigma, is_cine)])
    low, middle, high = map(number, np.quantile(np.concatenate(inside), [0.05, 0.5, 0.95]))
    return middle if low == high else f"{middle} (90% within {low} to {high})"


def _correlation(results: Sequence[Denoised]) -> str:
    lags = np.mean([result.noise.lag_one for result in results], axis=0)
    texts = [f"{lag:z.2f}" for lag in lags]
    if not lags.round(2).any():
        return "none"
    if isinstance(results[0], DenoisedCine):
        return f"{', '.join(texts[1:])} in space; {texts[0]} in time"
    return ", ".join(texts)


def _error(results: Sequence[Denoised]) -> str:
    left, stderr = _error_left(results)
    if stderr == np.inf:
        return "unknown"
    digits = 0 if stderr >= 0.02 else 1
    return f"{left:.{digits}%} ± {stderr:.{digits}%}"


def figures(results: Sequence[Denoised]) -> dict[str, str]:
    """The headline figures, by their labels."""
    if not (done := changed(results)):
        if caveat(results):
            return {
                "Verdict": "could not tell",
                "Unchanged": "nothing was safe to remove",
                "Noise σ": "not measured",
            }
        return {"Unchanged": "no noise was found, as in an empty or constant image"}
    measured = [result for result in done if result.noise.is_measured]
    labels = "Noise σ", "Distribution of the noise", "Correlation of neighbours"
    of_noise = ["not measured"] * len(labels)
    if 2 * len(measured) >= len(done):  # a few cannot speak for the rest
        of_noise = [_sigma(measured), _law(measured), _correlation(measured)]
    bias = "not removed (no noise floor was seen)"
    if any(result.noise.rician for result in done):
        bias = "removed" if any(result.unbiased for result in done) else "left in"
    return {
        "Verdict": verdict(*_error_left(done)),
        ERROR_LEFT: _error(done),
        **dict(zip(labels, of_noise, strict=True)),
        "Rician bias": bias,
    }


def _law(results: Sequence[Denoised]) -> str:
    """The commonest."""
    return Counter(str(result.noise.law) for result in results).most_common(1)[0][0]


def _values(numbers: Sequence[float]) -> str:
    low = number(min(numbers))
    high = number(max(numbers))
    return low if low == high else f"{low} to {high}"


def _blend(results: Sequence[Denoised]) -> str:
    """What did the work, by its mean weight."""
    shares = mean_weights([result.shares for result in results]).to_series()
    shares["the unfiltered image"] = 1 - shares.sum()
    used = shares[shares >= LEAST_WEIGHT].sort_values(ascending=False)
    listed = "; ".join(f"{name} ({share:.0%})" for name, share in used.items())
    return (
        f"It set the weights of a blend of denoisers (Blu and Luisier, 2007), on average: {listed}."
    )


def _cine_settings(results: Sequence[Denoised]) -> str | None:
    if not (cines := [result for result in results if isinstance(result, DenoisedCine)]):
        return None
    periodic = sum(cine.period is not None for cine in cines)
    kernels = {0: "a non-periodic kernel", len(cines): "a periodic kernel"}
    kernel = kernels.get(periodic, f"a periodic kernel in {periodic} of {len(cines)} slices")
    return (
        f"It chose the length scale and nugget of kriging in time, with {kernel}, and the rank "
        f"of a proper orthogonal decomposition ({_values([c.settings['rank'] for c in cines])})."
    )


def _bias(results: Sequence[Denoised]) -> str:
    modelled = f"The noise was modelled as {_law(results)}"
    if any(result.unbiased for result in results):
        return (
            f"{modelled}, and its bias was removed after denoising by inverting the mean of that "
            "distribution. The stated error does not count this step."
        )
    if any(result.noise.rician for result in results):
        return (
            f"{modelled} and its bias was left in, so the error is against the expected "
            "magnitude, not the true signal."
        )
    if np.iscomplexobj(results[0].image):
        return f"{modelled} in the real and imaginary parts."
    return (
        f"{modelled} and no Rician bias was removed, so for magnitude data the error is against "
        "the expected magnitude."
    )


def _findings(results: Sequence[Denoised]) -> str | None:
    if _error_left(results)[1] == np.inf:
        return None
    return (
        f"In the subject, the median noise standard deviation was {_sigma(results)}, and the "
        f"estimated mean squared error was {_error(results)} (one standard error) of the input's."
    )


def methods(results: Sequence[Denoised], noise_source: str = "", masked: bool = False) -> str:
    """A paragraph that describes this run. See :func:`svsure_lib.report.render`."""
    is_cine = isinstance(results[0], DenoisedCine)
    done = changed(results)
    if not done:
        cause = "could not measure the noise" if caveat(results) else "found no noise to remove"
        return f"svSURE {__version__} {cause}, and left the data unchanged."
    if len(results) == 1:
        subject = "The sequence was" if is_cine else "The image was"
    else:
        count = f"{len(results)} {'slices' if is_cine else 'volumes'}"
        left = f", except {len(results) - len(done)} left unchanged," * (len(done) < len(results))
        subject = f"Each of {count}{left} was separately"
        if isinstance(done[0], DenoisedVolume):
            subject = f"The {count}{left} were jointly"
    if not noise_source:
        known = not any(result.noise.uncertainty for result in done)
        how = "given and treated as exact" if known else "estimated from the data"
        noise_source = f"The noise level was {how}."
    sentences = [
        f"{subject} denoised{' within a mask' * masked} with svSURE {__version__}, which "
        "minimises Stein's unbiased risk estimate (Stein, 1981), evaluated by Monte Carlo (Ramani "
        "et al., 2008) for spatially varying noise (Pizzolato et al., 2019) with probes of the "
        "noise's covariance.",
        _cine_settings(done),
        _blend(done),
        GROUPS if any("groups" in name for name in done[0].shares.denoiser.values) else None,
        SERIES if isinstance(done[0], DenoisedVolume) else None,
        noise_source,
        _findings(done),
        Risk.mean([result.risk for result in done]).caveat,
        _bias(done),
    ]
    return " ".join(filter(None, sentences))
