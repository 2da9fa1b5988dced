"""A scene that is new in every image is not taken for noise."""

import numpy as np
import pytest
from scipy import ndimage

import svsure_lib as sv
from benchmarks import families, moving
from benchmarks.noisy import complex_white, mse, white

NO_HARM = 1.02


def left(scene, kind):
    return np.array([moving.row(scene, kind, seed)["svsure"] for seed in range(10)])


@pytest.mark.parametrize("kind", moving.PIPELINES)
@pytest.mark.parametrize("scene", [moving.drifting, moving.turning, moving.sections])
def test_a_moving_picture_is_not_harmed_and_mostly_helped(scene, kind):
    errors = left(scene, kind)
    assert errors.max() < NO_HARM and np.median(errors) < 0.8


def test_diffusing_spots_are_seldom_harmed():
    errors = left(moving.diffusing_spots, "cine")
    assert np.sum(errors > NO_HARM) <= 1 and np.median(errors) < 0.5


@pytest.mark.parametrize("seed", range(6))
def test_a_texture_that_drifts_slowly_is_not_taken_for_noise_that_frames_share(seed):
    texture = families.fractal(np.random.default_rng(seed))[1][:80, :64]
    truth = np.array([ndimage.shift(texture, (-0.25 * k, 0))[4:68] for k in range(20)])
    noisy = truth + 0.03 * truth.std() * white(truth.shape, seed)
    assert mse(sv.denoise_cine(noisy).image, truth) < NO_HARM * mse(noisy, truth)


def test_a_cine_of_a_sliding_texture_is_denoised():
    errors = left(moving.sliding_texture, "cine")
    assert errors.max() < NO_HARM and np.median(errors) < 0.5


@pytest.mark.parametrize("count", [2, 3])
def test_a_sharp_head_that_moves_between_few_images_is_seldom_harmed(count):
    errors = []
    for seed in range(12):
        rng = np.random.default_rng([seed, count])
        truth = moving.shaking_head(rng, count)
        noisy = abs(truth + rng.uniform(10, 40) * complex_white(truth.shape, seed))
        errors.append(mse(sv.denoise_series(noisy).image, truth) / mse(noisy, truth))
    assert np.sum(np.array(errors) > NO_HARM) <= 1
