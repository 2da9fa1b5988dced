import numpy as np
import pytest
from scipy import ndimage

import svsure_lib as sv
from benchmarks.noisy import BRAIN, LAG_ONE, complex_white, rms, sigma_map, through_k_space, white
from benchmarks.scans import aorta, phantom_pair, spine_repeats
from svsure_lib import phantoms
from tests.labels import assert_same_labels, labelled

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
NOISY = BRAIN + 150 * white(BRAIN.shape)


@pytest.mark.parametrize("shape", ["uniform", "ramp", "bowl", "q = 1"])
def test_follows_the_sigma_map(shape):
    sigma = sigma_map(shape, 4)
    noise = sv.estimate_noise(BRAIN + sigma * white(BRAIN.shape))
    assert rms(noise.sigma - sigma) < 0.1 * rms(sigma)
    assert max(noise.lag_one) < 0.12
    assert noise.uncertainty > 0
    assert not noise.rician


@pytest.mark.parametrize("kind", LAG_ONE)
def test_finds_the_correlation_of_filtered_k_space(kind):
    image, gain = through_k_space(BRAIN + 400 * white(BRAIN.shape), kind)
    noise = sv.estimate_noise(image)
    assert rms(noise.sigma) == pytest.approx(400 * gain, rel=0.15)
    assert noise.lag_one == pytest.approx([LAG_ONE[kind]] * 2, abs=0.08)


@pytest.mark.parametrize("seed", range(10, 16))
def test_follows_the_peak_of_a_g_factor_under_zero_filling(seed):
    sigma = sigma_map("q = 0.75", 2 + seed % 3)
    (truth, field), gain = through_k_space(
        np.array([BRAIN, white(BRAIN.shape, seed)]), "zero-filled"
    )
    noise = sv.estimate_noise(truth + sigma * field / gain)
    assert 0.5 < np.mean(noise.sigma**2) / np.mean(sigma**2) < 2


@pytest.mark.parametrize("part", [np.asarray, np.abs], ids=["complex", "magnitude"])
def test_gives_the_sigma_of_one_channel(part):
    noise = sv.estimate_noise(part(BRAIN + 150 * complex_white(BRAIN.shape)))
    assert noise.rician == (part is np.abs)
    for region in (BRAIN > 0, BRAIN == 0):
        assert rms(noise.sigma[region]) == pytest.approx(150, rel=0.1)


@pytest.mark.parametrize("fill", [0, -1e30, np.nan, np.inf])
@pytest.mark.parametrize("kept", [BRAIN > 0, np.pad(np.ones((24, 24), bool), [(37, 37), (46, 46)])])
def test_a_filled_background_is_no_evidence(kept, fill):
    noise = sv.estimate_noise(np.where(kept, NOISY, fill))
    assert rms(noise.sigma[kept]) == pytest.approx(150, rel=0.2)
    assert np.mean(noise.sigma[~kept] > 0) < 0.01


@pytest.mark.parametrize("sigma", [0.35, 0.5])
def test_noise_below_one_step_of_rounding_is_not_taken_for_a_fill(sigma):
    image = np.round(50 + sigma * white((64, 80)))
    image[:, :16] = 0
    noise = sv.estimate_noise(image)
    assert not noise.sigma[:, :16].any()
    assert noise.sigma[:, 16:].all()
    assert rms(noise.sigma[:, 16:]) == pytest.approx(image[:, 16:].std(), rel=0.1)


@pytest.mark.parametrize("sigma", [0, 0.01, 0.1])
def test_smooth_anatomy_is_not_taken_for_correlated_noise(sigma):
    for truth in (phantoms.artery(1)[0], ndimage.gaussian_filter(BRAIN, 2) / 10 + 50):
        assert rms(sv.estimate_noise(truth + sigma * white(truth.shape)).sigma) < 0.3


@pytest.mark.parametrize("width", [1.5, 2, 3])
@pytest.mark.parametrize("sigma", [2, 10, 40])
def test_white_noise_is_found_under_a_texture_that_fills_the_image(width, sigma):
    field = ndimage.gaussian_filter(white((128, 128), 1), width)
    noise = sv.estimate_noise(100 * field / field.std() + sigma * white(field.shape))
    assert rms(noise.sigma) == pytest.approx(sigma, rel=0.15)
    assert noise.is_measured and max(noise.lag_one) < 0.2


@pytest.mark.parametrize("sigma", [0.15, 0.3, 0.6, 1])
def test_a_texture_that_leaves_only_a_narrow_floor_is_not_taken_for_noise(sigma):
    field = ndimage.gaussian_filter(white((96, 96), 1), 1.5)
    noise = sv.estimate_noise(100 * field / field.std() + sigma * white(field.shape))
    assert rms(noise.sigma) < 1.4 * sigma


@pytest.mark.parametrize(
    "image", [np.full((9, 9), 3), np.tile(np.arange(30), (20, 1)), np.full((9, 9), np.nan)]
)
def test_an_image_without_noise_gives_zero(image):
    assert not sv.estimate_noise(image).sigma.any()


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_finds_the_correlated_axis_of_a_volume(axis):
    lags = [[1, 0.4] if each == axis else [1] for each in range(3)]
    noise = sv.estimate_noise(sv.Noise(5, lags).sample((20, 28, 24)))
    assert rms(noise.sigma) == pytest.approx(5, rel=0.1)
    assert noise.lag_one == pytest.approx(0.4 * np.eye(3)[axis], abs=0.1)


def test_units_labels_and_singleton_axes():
    image = labelled(1e-20 * NOISY[:, None], ("y", "z", "x"))
    noise = sv.estimate_noise(image)
    assert_same_labels(noise.sigma, image)
    assert len(noise.correlation) == 3
    np.testing.assert_allclose(1e20 * noise.sigma[:, 0], sv.estimate_noise(NOISY).sigma, rtol=1e-3)


def test_on_real_scans(scans):
    ringing = sv.estimate_noise(phantom_pair()[0])
    assert ringing.sigma[118:138, 118:138].mean() == pytest.approx(9.8, rel=0.15)
    assert ringing.sigma.max() < 12.5
    assert max(ringing.lag_one) < 0.1
    assert 50 < np.median(sv.estimate_noise(spine_repeats()[0]).sigma) < 72


@pytest.mark.usefixtures("scans")
def test_a_real_sum_of_squares_against_frames_that_share_little_noise():
    frames = aorta()[0]
    noise, change = sv.estimate_noise(frames[0]), (frames[11:13] - frames[15:17]) / np.sqrt(2)
    level = ndimage.gaussian_filter(frames.mean(axis=0), 1.5)
    tissue, air = (level > 10) & (level < 13), (level > 6) & (level < 8)
    assert noise.law.coils > 4
    assert np.median(noise.sigma[tissue]) == pytest.approx(rms(change[:, tissue]), rel=0.15)
    for axis, lag in enumerate(noise.lag_one, 1):
        shared = np.mean((change * np.roll(change, 1, axis))[:, air]) / rms(change[:, air]) ** 2
        assert lag**2 == pytest.approx(shared, abs=0.06)


@pytest.mark.parametrize(
    ("shape", "message"),
    [((50,), "2-D or 3-D"), ((4, 4, 4, 4), "2-D or 3-D"), ((2, 3), "give sigma")],
)
def test_errors_name_the_cause(shape, message):
    with pytest.raises(ValueError, match=message):
        sv.estimate_noise(white(shape))
