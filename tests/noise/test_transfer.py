"""The photon transfer curve, against the closed form of a camera's variance."""

import numpy as np
import pytest
from scipy import ndimage

import svsure_lib as sv
from benchmarks import families
from benchmarks.noisy import rms, white
from svsure_lib.noise.transfer import photon_noise

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
GAIN, READ = 3, 4
WHITE = sv.Noise(1, [[1], [1], [1]])


def beads(seed, shape=(160, 160), peak=1000):
    points = 1.0 * (np.random.default_rng(seed).random(shape) < 0.004)
    blurred = ndimage.gaussian_filter(points, 1.4, axes=(-2, -1))
    return peak * blurred / blurred.max() + 3


def camera(photons, seed):
    counts = np.random.default_rng(seed).poisson(photons)
    return GAIN * counts + READ * white(photons.shape, seed + 100) + 100


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("peak", [100, 1000, 5000])
def test_the_noise_is_found_on_the_beads_and_between_them(seed, peak):
    photons = beads(seed, peak=peak)
    noise, sigma = sv.estimate_noise(camera(photons, seed)), np.hypot(GAIN * photons**0.5, READ)
    assert type(noise.law) is sv.noise.Photon
    for where in photons > peak / 5, photons < 3.1:
        assert rms(noise.sigma[where]) == pytest.approx(rms(sigma[where]), rel=0.2)


FILTERS = {
    "blur": ([0.15, 0.7, 0.15], [0.15, 0.7, 0.15]),
    "half a pixel's shift": ([1], [0.5, 0.5]),
    "oblique shift": ([0.8, 0.2], [0.7, 0.3]),
    "slow detector": ([1], 0.5 ** np.arange(1, 10)),
}


@pytest.mark.parametrize("name", FILTERS)
def test_filtered_photons_have_the_variance_and_correlation_of_their_filter(name):
    kernel, found = np.outer(*FILTERS[name]), []
    for seed in range(4):
        photons = 10 + 300 * families.cells(np.random.default_rng(seed), 25, 160)
        noise = sv.estimate_noise(ndimage.convolve(camera(photons, seed), kernel))
        sigma = np.sqrt(ndimage.convolve(GAIN**2 * photons + READ**2, kernel**2))
        assert noise.is_measured
        for where in photons > 100, photons < 11:
            assert rms(noise.sigma[where]) == pytest.approx(rms(sigma[where]), rel=0.25)
        found.append(noise.lag_one)
    lags = [np.dot(taps[1:], taps[:-1]) / np.dot(taps, taps) for taps in FILTERS[name]]
    assert np.mean(found, axis=0) == pytest.approx(lags, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("peak", [100, 3000])
def test_an_inverted_image_has_the_same_noise(seed, peak):
    noisy = camera(beads(seed, peak=peak), seed)
    upright, inverted = (sv.estimate_noise(each).sigma for each in (noisy, 65535 - noisy))
    assert inverted == pytest.approx(upright, rel=1e-3)


def test_slices_that_share_their_photons_keep_that_correlation():
    stack = camera(beads(0, (9, 96, 96)), 0)
    noise = sv.estimate_noise((stack[1:] + stack[:-1]) / 2)
    assert type(noise.law) is sv.noise.Photon
    assert noise.lag_one == pytest.approx([0.5, 0, 0], abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_noise_that_ignores_the_brightness_has_no_curve(seed):
    assert photon_noise((beads(seed) + 5 * white((160, 160), seed))[None], WHITE) is None


@pytest.mark.parametrize("shape", [(1, 3, 200), (1, 8, 8)])
def test_too_few_pixels_have_no_curve(shape):
    assert photon_noise(camera(beads(0), 0)[None][*map(slice, shape)], WHITE) is None
