import numpy as np
import pytest
from scipy import stats

import svsure_lib as sv
from benchmarks import cases
from benchmarks.noisy import LAG_ONE, complex_white, rms, white
from svsure_lib.noise import Correlation, Gaussian, Magnitude, Photon, Speckle
from svsure_lib.noise.laws.magnitude import correlation_in_tissue

SIGNALS = np.array([0, 0.3, 1, 2, 5, 12, 30])
B = cases.brain()


def moments(signal, coils):
    """The mean and spread of a noncentral χ, by integrating SciPy's density of its square."""
    mean = stats.ncx2(2 * coils, signal**2 + 1e-12).expect(
        np.sqrt, ub=(signal + 25) ** 2, points=[signal**2 + 2 * coils]
    )
    return mean, np.sqrt(2 * coils + signal**2 - mean**2)


@pytest.mark.parametrize("coils", [1, 2.5, 8, 48])
def test_the_spread_and_the_inverse_of_the_mean(coils):
    law, (mean, spread) = Magnitude(coils), np.transpose([moments(a, coils) for a in SIGNALS])
    np.testing.assert_allclose(law.spread(3 * mean, 3.0), spread, rtol=1e-3)
    np.testing.assert_allclose(law.unbias(3 * mean, np.array(3)), 3 * SIGNALS, atol=5e-3)


def test_unbias_at_its_limits():
    levels, sigmas = np.array([[0.5, -1, 1e9, 7], [1, 1, 1, 0]])
    assert Magnitude().unbias(levels, sigmas).tolist() == [0, 0, 1e9, 7]


def test_the_correlation_in_tissue_is_recovered_from_its_square():
    lags = np.sinc(np.arange(12) / 2) * np.hanning(25)[12:24]
    found = correlation_in_tissue(Correlation.separable([lags**2, [1]]))
    np.testing.assert_allclose(found[0][:3], lags[:3], atol=0.06)


def draw(add, truth=B):
    return add(truth, np.random.default_rng(7))[0]


@pytest.mark.parametrize("coils", [1, 4, 8, 32])
def test_finds_the_number_of_coils_and_their_sigma(coils):
    noise = sv.estimate_noise(draw(cases.coils(55, coils)), magnitude=coils > 8 or None)
    assert noise.law.coils == pytest.approx(coils, rel=0.1)
    assert rms(noise.sigma) == pytest.approx(55, rel=0.06)


@pytest.mark.parametrize("k_space", ["zero-filled", "apodised"])
def test_a_filtered_magnitude_has_the_correlation_of_its_parts(k_space):
    noise = sv.estimate_noise(draw(cases.coils(100, 1, k_space)))
    assert noise.law == Magnitude(1)
    assert noise.lag_one == pytest.approx([LAG_ONE[k_space]] * 2, abs=0.08)
    assert rms(noise.sigma) == pytest.approx(100, rel=0.08)


@pytest.mark.parametrize(
    "image",
    [
        B + 100 * complex_white(B.shape),
        B + 100 * white(B.shape),
        B + 30 + 15 * white(B.shape),
        np.maximum(B + 30 + 15 * white(B.shape), 0),
        np.maximum(B + 100 * white(B.shape), 0),
        B + 100 + 15 * white(B.shape),
        B + 500 + 100 * white(B.shape),
        np.abs(complex_white(B.shape)),
        draw(cases.photons(15), B + 185),
        draw(cases.photons(125), B + 770),
        draw(cases.photons(20)),
        draw(cases.confocal(3)),
        draw(cases.confocal(40), B + 220),
        draw(cases.speckle(1, log=False)) ** 0.5,
    ],
    ids=[
        *(
            "complex",
            "Gaussian",
            "low offset",
            "clipped offset",
            "clipped",
            "offset",
            "high offset",
        ),
        *("only air", "counts like Rayleigh's floor", "counts like 32 coils", "counts"),
        *("dim confocal", "confocal", "speckle's amplitude"),
    ],
)
def test_nothing_else_passes_for_a_magnitude(image):
    assert not sv.estimate_noise(image).rician


@pytest.mark.parametrize(
    ("add", "law", "variance"),
    [
        (cases.gaussian(80), Gaussian, 80**2 + 0 * B),
        (cases.photons(20, 2, 100), Photon, 4 + B * 20 / 750),
        (cases.speckle(4, log=False), Speckle, (B + 50) ** 2 / 4),
    ],
)
def test_the_variance_follows_the_brightness_by_its_law(add, law, variance):
    noise = sv.estimate_noise(draw(add))
    assert type(noise.law) is law
    for region in (B == 0, (B > 500) & (B < 900)):
        assert np.median((noise.sigma**2 / variance)[region]) == pytest.approx(1, abs=0.25)


def test_repeats_of_counts_give_a_sigma_as_sharp_as_the_image():
    expected = 5 + 100 * (np.arange(96) % 12 < 5) * np.ones((96, 1))
    noise = sv.measure_noise(np.random.default_rng(0).poisson(expected, (4, 96, 96)))
    assert np.mean(noise.sigma[:, 2::12] ** 2) > 5 * np.mean(noise.sigma[:, 8::12] ** 2)


def test_the_scatter_of_the_air_hardly_raises_the_variance_that_is_expected_there():
    air = np.abs(complex_white((256, 256)))
    sigma = sv.Noise(np.ones(air.shape), rician=True).covariance(air).sigma
    assert np.mean(sigma**2) == pytest.approx(2 - np.pi / 2, rel=0.05)  # Rayleigh's variance
