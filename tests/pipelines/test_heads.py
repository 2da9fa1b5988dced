"""MR heads whose anatomy is as fine as their noise, judged in the head and not in the air."""

import nibabel
import numpy as np
import pytest
from dipy.data import get_fnames
from scipy import ndimage

import svsure_lib as sv
from benchmarks import heads
from benchmarks.noisy import mse, white


def shipped(name):
    return nibabel.load(get_fnames(name=name)).get_fdata().squeeze()


def sigma_of_air(scan):
    """From the mean of a Rayleigh distribution, in two strips that hold no ghost."""
    return np.mean([scan[2:12, 2:-2], scan[-12:-2, 2:-2]]) / np.sqrt(np.pi / 2)


@pytest.mark.parametrize("magnitude", [None, True])
@pytest.mark.parametrize("slices", [np.s_[5], np.s_[:3], np.s_[2:], np.s_[:]], ids=str)
def test_a_sharp_real_brain_gets_the_sigma_of_its_air(slices, magnitude):
    scan = shipped("S0_10")[..., slices]
    result, sigma, brain = sv.denoise(scan, magnitude=magnitude), sigma_of_air(scan), scan > 150
    assert result.noise.rician and result.noise.is_measured
    assert result.noise.sigma[brain].mean() == pytest.approx(sigma, rel=0.2)
    assert mse(result.image[brain], scan[brain]) < sigma**2  # no more is removed than there is


@pytest.mark.parametrize("level", [60, 100, 150])
@pytest.mark.parametrize("depth", [1, 2, 3, 5])
def test_a_small_masked_brain_changes_by_less_than_the_mean_square_of_its_air(level, depth):
    scan = shipped("aniso_vox")
    most = np.mean(scan[:6, :6] ** 2)  # the air's mean square is at least 2σ²
    masked = scan * ndimage.binary_dilation(ndimage.gaussian_filter(scan, (2, 2, 0)) > level)
    for first in range(0, 20, 2):
        part = masked[..., first : first + depth]
        assert mse(sv.denoise(part).image[part > 0], part[part > 0]) < most


def test_a_stripped_real_brain_is_seldom_harmed_and_never_much():
    """The scan has noise of its own, so the judge is a copy whose noise is independent of the
    input's (Pang et al., 2021, recorrupted-to-recorrupted)."""
    left = []
    for scan in np.moveaxis(shipped("S0_10"), -1, 0):
        own = sigma_of_air(scan)
        outline = ndimage.binary_fill_holes(ndimage.gaussian_filter(scan, 1.5) > 150)
        for seed, added in enumerate((10, 15, 20, 30)):
            brain = ndimage.binary_erosion(outline, iterations=1 + seed % 3)
            draw = white(scan.shape, seed)
            noisy, copy = brain * (scan + added * draw), scan - own**2 / added * draw
            after, before = (mse(x[brain], copy[brain]) for x in (sv.denoise(noisy).image, noisy))
            left.append(1 + (after - before) / (own**2 + added**2))
    assert np.mean(left) < 0.95 and np.mean(np.greater(left, 1.02)) <= 0.05 and max(left) < 1.3


def test_most_synthetic_heads_are_recognised_by_their_air_and_none_has_its_error_doubled():
    rows = [heads.row("plain", seed, False) for seed in range(30)]
    assert np.mean([row["magnitude"] for row in rows]) > 0.5
    left = np.array([row["svsure"] for row in rows])
    assert np.mean(left > 1.02) < 0.15 and left.max() < 2
