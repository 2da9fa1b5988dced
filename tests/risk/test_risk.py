import numpy as np
import pytest
from scipy import ndimage

import svsure_lib as sv
from benchmarks.noisy import PATCH, complex_white, mse, ramp, white
from svsure_lib.risk.scoring import Scorer
from tests.labels import assert_same_labels, labelled

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SIGMA = ramp(PATCH.shape, 40, 300)
NOISY = PATCH + SIGMA * white(PATCH.shape)


def blur(image):
    return ndimage.gaussian_filter(image, 0.8)


def operator(image):
    return sv.regularize(image, 2, sigma=SIGMA)


def draw(seed):
    return PATCH + SIGMA * white(PATCH.shape, seed)


def calibration(denoiser, noise=SIGMA, draw=draw, truth=PATCH, mask=None, **options):
    """Over 200 draws: the bias in standard errors, and how often the 95% interval was right."""
    errors, stderrs = [], []
    for seed in range(200):
        image = draw(seed)
        risk = sv.sure(denoiser, image, noise, probes=1, mask=mask, rng=1000 + seed, **options)
        errors.append(risk.mse - mse((denoiser(image) - truth)[... if mask is None else mask], 0))
        stderrs.append(risk.stderr)
    bias = np.mean(errors) / np.std(errors) * np.sqrt(200)
    return bias, np.mean(np.abs(errors) < 1.96 * np.array(stderrs))


def assert_calibrated(*arguments, **options):
    bias, coverage = calibration(*arguments, **options)
    assert abs(bias) < 3
    assert 0.90 <= coverage <= 0.99


@pytest.mark.parametrize("denoiser", [blur, operator])
def test_is_unbiased_with_an_honest_interval(denoiser):
    assert_calibrated(denoiser)


@pytest.mark.parametrize(
    "scale",
    [SIGMA**2 / np.sqrt(np.mean(SIGMA**2)), np.sqrt(np.mean(SIGMA**2))],
    ids=["variance", "uniform"],
)
def test_a_wrong_probe_scaling_fails_the_same_check(scale, monkeypatch):
    def score(self, output, _):
        image, probe = self.probes.image, scale * np.sign(white(PATCH.shape, self.probes.seeds[0]))
        divergence = np.mean(probe * (operator(image + 0.01 * probe) - output)) / 0.01
        return sv.Risk(mse(output, image) - self.input_mse + 2 * divergence, 1e9, 0, 0)

    monkeypatch.setattr(Scorer, "score", score)
    assert abs(calibration(operator)[0]) > 10


def test_with_correlated_noise():
    noise = sv.Noise(SIGMA, [[1, 0.5, 0.1], [1, 0.3]])

    def correlated(seed):
        return PATCH + noise.sample(PATCH.shape, seed)

    assert_calibrated(blur, noise, correlated)
    assert calibration(blur, SIGMA, correlated)[0] < -10


def test_with_complex_noise():
    truth = PATCH * np.exp(1j * ramp(PATCH.shape, 0, 3))
    assert_calibrated(blur, SIGMA, lambda s: truth + SIGMA * complex_white(PATCH.shape, s), truth)


def test_with_a_mask():
    assert_calibrated(blur, mask=np.median(PATCH) < PATCH)


def test_on_a_volume():
    truth, sigma = PATCH.reshape(4, 12, 56), SIGMA.reshape(4, 12, 56)
    assert_calibrated(blur, sigma, lambda seed: draw(seed).reshape(truth.shape), truth)


ROUNDING = {
    "single precision": lambda image: blur(image.astype(np.float32)),
    "rounds its output": lambda image: np.round(blur(image)),
    "rounds its input": lambda image: blur(np.round(image)),
    "truncates its input": lambda image: blur(np.trunc(image)),
    "works in integers": lambda image: blur(image.astype(np.int16)),
}


@pytest.mark.parametrize("stored", [np.asarray, np.round], ids=["floats", "integers"])
@pytest.mark.parametrize("name", ROUNDING)
def test_with_a_denoiser_that_rounds(name, stored):
    truth = PATCH / 40 - 20  # of both signs, since truncation treats them differently
    bias, coverage = calibration(
        ROUNDING[name], 4, lambda s: stored(truth + 4 * white(truth.shape, s)), truth
    )
    assert abs(bias) < 3
    assert coverage >= 0.9  # jumps hidden behind a blur make the interval err on the wide side


@pytest.mark.parametrize("name", ROUNDING)
def test_a_given_step_is_not_rounded_away(name):
    image = np.round(PATCH / 40 + 4 * white(PATCH.shape))
    risk = sv.sure(ROUNDING[name], image, 4, step=0.02, probes=16)
    output = ROUNDING[name](image)
    expected = mse(output, image) - 16 + 2 * 16 * np.mean(diagonal_of_blur())
    assert risk.mse == pytest.approx(expected, abs=4 * risk.probe_stderr)
    assert risk.probe_stderr < 1


def test_a_step_is_not_rounded_away_from_complex_integers():
    image = np.round(PATCH / 40 + 4 * complex_white(PATCH.shape))
    risk = sv.sure(ROUNDING["rounds its input"], image, 4, step=0.02, probes=16)
    assert risk.mse == pytest.approx(sv.sure(blur, image, 4).mse, abs=1.5)


def diagonal_of_blur():
    lines = (ndimage.gaussian_filter1d(np.eye(n), 0.8).diagonal() for n in PATCH.shape)
    return np.outer(*lines)


@pytest.mark.parametrize("gain", [0, 0.7, 1])
def test_is_exact_for_a_gain(gain):
    expected = (1 - gain) ** 2 * np.mean(NOISY**2) + (2 * gain - 1) * np.mean(SIGMA**2)
    risk = sv.sure(lambda image: gain * image, NOISY, SIGMA)
    assert float(risk) == pytest.approx(expected)
    assert risk.input_mse == pytest.approx(np.mean(SIGMA**2))
    assert risk.probe_stderr < 1e-6


def test_matches_the_closed_form_for_a_soft_threshold():
    def shrink(image):
        return np.sign(image) * np.maximum(np.abs(image) - 700, 0)

    expected = mse(shrink(NOISY), NOISY) + np.mean(SIGMA**2 * (2 * (np.abs(NOISY) > 700) - 1))
    assert sv.sure(shrink, NOISY, SIGMA).mse == pytest.approx(expected, abs=100)


def test_probes_scatter_as_stated_about_the_closed_form_for_a_blur():
    expected = mse(blur(NOISY), NOISY) + np.mean(SIGMA**2 * (2 * diagonal_of_blur() - 1))
    risks = [sv.sure(blur, NOISY, SIGMA, rng=seed) for seed in range(100)]
    scores = np.array([(risk.mse - expected) / risk.probe_stderr for risk in risks])
    assert abs(scores.mean()) < 0.3
    assert scores.std() == pytest.approx(1, abs=0.2)


def test_a_denoiser_may_work_in_place_or_reuse_its_output():
    buffer, image = np.empty(PATCH.shape), NOISY.copy()

    def in_place(values):
        values[...] = buffer[...] = blur(values)
        return buffer

    assert sv.sure(in_place, image, SIGMA) == sv.sure(blur, NOISY, SIGMA)
    assert np.array_equal(image, NOISY)


def test_a_real_image_may_come_back_with_a_complex_type():
    risk = sv.sure(lambda image: blur(image) + 0j, NOISY, SIGMA)
    assert risk.mse == pytest.approx(sv.sure(blur, NOISY, SIGMA).mse)


@pytest.mark.parametrize("factor", [1e-20, 1e20])
def test_units_do_not_matter(factor):
    scaled = sv.sure(blur, (NOISY * factor).astype("f4"), (SIGMA * factor).astype("f4"))
    plain = sv.sure(blur, NOISY, SIGMA)
    assert scaled.mse / factor**2 == pytest.approx(plain.mse, rel=1e-4)
    assert scaled.stderr / factor**2 == pytest.approx(plain.stderr, rel=1e-4)


def test_labels_reach_the_denoiser_and_match_maps_by_name():
    image, mask = labelled(NOISY), PATCH > 600

    def transposing(values):
        assert_same_labels(values, image)
        return values.copy(data=blur(values.values)).T

    risk = sv.sure(transposing, image, labelled(SIGMA).T, mask=labelled(mask).T)
    assert risk.mse == pytest.approx(sv.sure(blur, NOISY, SIGMA, mask=mask).mse)


def test_doubt_about_sigma_widens_the_error_bar_by_what_it_could_shift():
    known = sv.sure(blur, NOISY, SIGMA)
    doubted = sv.sure(blur, NOISY, sv.Noise(SIGMA, uncertainty=0.1))
    shift = sv.sure(blur, NOISY, SIGMA * 1.1**0.5).mse - known.mse
    assert doubted.stderr == pytest.approx(np.hypot(known.stderr, shift))


def test_a_variance_passed_as_sigma_is_explained():
    with pytest.warns(sv.NoiseWarning, match="variance") as caught:
        risk = sv.sure(blur, NOISY, SIGMA**2)
    assert caught[0].filename == __file__
    assert "variance" in risk.caveat
    assert "within its error bar" in sv.Risk(-1, 1, 0, 9).caveat
    assert sv.sure(blur, NOISY, SIGMA).caveat is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"denoiser": lambda image: image * np.nan}, "denoiser's output holds NaN"),
        ({"denoiser": lambda image: None}, "must return an array, not NoneType"),
        ({"denoiser": lambda image: image[1:]}, "returned shape"),
        ({"image": NOISY * np.nan}, "image holds NaN"),
        ({"noise": -1}, "negative"),
        ({"noise": SIGMA.T}, "shape"),
        ({"mask": PATCH < 0}, "no pixel"),
        ({"probes": 0}, "at least 1"),
        ({"step": 0}, "positive"),
    ],
)
def test_errors_name_the_cause(change, message):
    with pytest.raises(ValueError, match=message):
        sv.sure(**{"denoiser": blur, "image": NOISY, "noise": SIGMA, **change})
