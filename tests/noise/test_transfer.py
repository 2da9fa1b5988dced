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


def test_slices_that_share_their_photons_keep_that_correlation():
    stack = camera(beads(0, (9, 96, 96)), 0)
    noise = sv.estimate_noise((stack[1:] + stack[:-1]) / 2)
    assert type(noise.law) is sv.noise.Photon
    assert noise.lag_one == pytest.approx([0.5, 0, 0], abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_noise_that_ignores_the_brightness_has_no_curve(seed):
    assert photon_noise((beads(seed) + 5 * white((160, 160), seed))[None]) is None


@pytest.mark.parametrize("seed", range(3))
def test_lightly_filtered_photons_give_only_a_safe_level(seed):
    photons = 5 + 200 * families.cells(np.random.default_rng(seed), 40)
    noisy, truth = (
        ndimage.gaussian_filter(each, 0.65)
        for each in (camera(photons, seed), GAIN * photons + 100)
    )
    noise = photon_noise(noisy[None])
    assert not noise.is_measured
    finest = np.diff(np.diff(noisy - truth, 4, axis=0), 4, axis=1) / 70
    assert 0.6 * rms(finest) < rms(noise.sigma) < rms(finest) < rms(noisy - truth)


@pytest.mark.parametrize("shape", [(1, 3, 200), (1, 8, 8)])
def test_too_few_pixels_have_no_curve(shape):
    assert photon_noise(camera(beads(0), 0)[None][*map(slice, shape)]) is None
