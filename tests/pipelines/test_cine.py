import numpy as np
import pytest
from scipy import ndimage

import svsure_lib as sv
from benchmarks.noisy import PATCH, mse, ramp, rms, white
from benchmarks.scans import VESSEL, aorta
from svsure_lib import phantoms, pod
from svsure_lib._base.background import live_in_sequence
from svsure_lib.denoisers import motion
from svsure_lib.noise.from_sequence import noise_of_cine
from tests.labels import assert_same_labels, labelled

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def small(phase):
    return phantoms.artery(phase)[:, 14:46, 10:44]


def estimate_cine_noise(frames):
    return noise_of_cine(frames, live_in_sequence(frames, np.ones(frames.shape, bool)), None)


TRUTH = small(16)
NOISY = TRUTH + 8 * white(TRUTH.shape)
DISC = np.hypot(*np.indices(TRUTH.shape[1:]) - 16) < 13


@pytest.fixture(scope="module")
def plain():
    return sv.denoise_cine(NOISY)


@pytest.fixture(scope="module")
def full():
    truth = phantoms.artery()
    noisy = truth + 15 * white(truth.shape)
    return truth, noisy, sv.denoise_cine(noisy)


def best_gaussian(noisy, truth):
    blurred = (
        ndimage.gaussian_filter(noisy, (time, space, space), mode=("wrap", "reflect", "reflect"))
        for time in (0.5, 1, 1.5, 2, 3)
        for space in (0.4, 0.6, 0.8, 1, 1.3)
    )
    return min(blurred, key=lambda frames: mse(frames, truth))


def best_peer(noisy, truth):
    modes = pod.decompose(noisy)
    rivals = [best_gaussian(noisy, truth), *map(modes.reconstruct, range(8))]
    return min(mse(rival, truth) for rival in rivals)


def test_beats_truth_tuned_peers_and_knows_its_error(full):
    truth, noisy, result = full
    error = mse(result.image, truth)
    assert error < 0.6 * best_peer(noisy, truth)
    assert result.risk.mse == pytest.approx(error, abs=2.5 * result.risk.stderr)
    assert rms(result.noise.sigma - 15) < 0.75
    assert result.period == 50
    assert result.settings["rank"] in result.curve["rank"]


def test_the_lumen_area_survives(full):
    truth, noisy, result = full

    def area(frames):
        return np.sum(frames[:, 17:44, 13:40] > 55, axis=(1, 2))

    def errors(frames):
        change, true_change = (np.ptp(a) / a.min() for a in (area(frames), area(truth)))
        return np.array([rms(area(frames) - area(truth)), abs(change - true_change)])

    for rival in (noisy, best_gaussian(noisy, truth)):
        assert np.all(errors(result.image) < errors(rival))


def test_predicts_between_frames_with_a_cautious_interval(full):
    at = np.arange(-3, 53, 2.3)
    predicted, truth = full[2].predict(at), phantoms.artery(at / 50)
    assert mse(predicted.image, truth) < 1.2 * mse(full[2].image, full[0])
    assert np.mean(np.abs(predicted.image - truth) < 1.96 * predicted.std) > 0.95
    assert rms(predicted.std) < 1.6 * rms(predicted.image - truth)


@pytest.mark.parametrize("level", [0.5, 1])
def test_beats_truth_tuned_peers_on_the_real_aorta(scans, level):
    frames, times = aorta()
    truth = frames[VESSEL]
    noisy = truth + level * truth.std() * ramp(truth.shape, 0.5, 1.5) * white(truth.shape)
    result = sv.denoise_cine(noisy, times=times, period=631)
    assert result.period == 631
    assert mse(result.image, truth) < 0.9 * best_peer(noisy, truth)


def test_finds_the_correlation_of_the_real_aorta(scans):
    """The lags are those between frames, and of differences four frames apart in still tissue."""
    noise = estimate_cine_noise(aorta()[0])
    assert noise.lag_one == pytest.approx((0.4, 0.37, 0.56), abs=0.07)
    assert 1.3 < np.median(noise.sigma) < 1.9


@pytest.mark.parametrize("corner", [(96, 100), (80, 90), (110, 110), (175, 60)])
def test_the_noise_of_a_crop_of_the_real_aorta_is_measured(scans, corner):
    crop = aorta()[0][:, *map(slice, corner, np.add(corner, 61))]
    assert estimate_cine_noise(crop).is_measured


def test_a_spot_in_one_frame_is_kept():
    spot = np.zeros(TRUTH.shape)
    spot[5, 2:5, 2:5] = 6 * 8
    assert np.mean((sv.denoise_cine(NOISY + spot).image - TRUTH)[spot > 0]) > 0.85 * 48


def test_following_the_motion_helps_where_everything_moves(monkeypatch):
    phases = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    truth = np.stack([ndimage.shift(PATCH, (np.sin(t), np.cos(t)), mode="nearest") for t in phases])
    noisy = truth + 100 * white(truth.shape)
    followed = mse(sv.denoise_cine(noisy).image, truth)
    monkeypatch.setattr(motion, "track", lambda frames: np.zeros((16, 2, *PATCH.shape)))
    assert followed < 0.95 * mse(sv.denoise_cine(noisy).image, truth)


def test_noise_that_is_correlated_between_frames():
    noisy = TRUTH + sv.Noise(8, [[1, 0.4], [1, 0.3], [1]]).sample(TRUTH.shape)
    result = sv.denoise_cine(noisy)
    assert result.noise.lag_one == pytest.approx((0.4, 0.3, 0), abs=0.1)
    assert rms(result.noise.sigma) == pytest.approx(8, rel=0.15)
    assert mse(result.image, TRUTH) < 0.2 * 64


@pytest.mark.parametrize("kind", ["bleaching", "one loud frame"])
def test_noise_that_changes_from_frame_to_frame(kind):
    frame, rng = np.arange(16)[:, None, None], np.random.default_rng(0)
    if kind == "bleaching":
        truth = TRUTH * np.exp(-frame / 5)
        noisy, sigma = rng.poisson(truth), np.sqrt(truth)
    else:
        truth, sigma = TRUTH, np.where(frame == 5, 30, 4)
        noisy = rng.normal(truth, sigma)
    result = sv.denoise_cine(noisy)
    np.testing.assert_allclose(np.median(result.noise.sigma / sigma, axis=(1, 2)), 1, atol=0.15)
    assert mse(result.image, truth) < 0.2 * mse(noisy, truth)


def test_six_frames():
    truth = phantoms.artery(6)
    result = sv.denoise_cine(truth + 5 * white(truth.shape))
    assert rms(result.noise.sigma) == pytest.approx(5, rel=0.2)
    assert mse(result.image, truth) < 0.2 * 25


def test_uneven_times_in_any_order():
    times = np.sort(np.random.default_rng(0).uniform(0, 800, 16))
    truth, order = small(times / 800), np.random.default_rng(1).permutation(16)
    sigma = np.linspace(4, 12, 16)[:, None, None]
    noisy = truth + sigma * white(truth.shape)
    result = sv.denoise_cine(noisy, sigma, times=times, period=800)
    shuffled = sv.denoise_cine(noisy[order], sigma[order], times=times[order], period=800)
    assert mse(result.image, truth) < 0.12 * mse(noisy, truth)
    assert np.array_equal(shuffled.image, result.image[order])
    assert np.array_equal(shuffled.noise.sigma, result.noise.sigma[order])
    np.testing.assert_allclose(shuffled.predict([123]).image, result.predict([123]).image)


def test_a_first_frame_repeated_as_the_last_counts_once(plain):
    times = np.random.default_rng(0).permutation(17)
    result = sv.denoise_cine(NOISY[times % 16], times=times)
    assert result.period == 16
    assert np.array_equal(result.image, plain.image[times % 16])


@pytest.mark.parametrize(
    "course", [np.linspace(0, 40, 16), 60 / (1 + np.exp(7 - np.arange(16)))], ids=["drift", "bolus"]
)
def test_a_sequence_that_is_not_periodic_is_not_bent(course):
    truth = TRUTH[0] + DISC * course[:, None, None]
    result = sv.denoise_cine(truth + 8 * white(truth.shape))
    assert result.period is None
    assert np.abs((result.image - truth)[:, DISC].mean(axis=1)).max() < 1.5
    assert mse(result.image, truth) < 0.12 * 64


def test_a_sudden_change_is_not_taken_for_noise():
    truth = TRUTH[0] + 60 * DISC * (np.arange(16) > 6)[:, None, None]
    result = sv.denoise_cine(truth + 5 * white(truth.shape))
    assert rms(result.noise.sigma) == pytest.approx(5, rel=0.05)
    assert mse(result.image, truth) < 0.12 * 25


def test_a_sliver_of_a_cycle_is_not_periodic():
    assert sv.denoise_cine(NOISY, period=1000).period is None


def test_a_static_scene_beats_the_mean_of_its_frames():
    noisy = TRUTH[0] + 8 * white(TRUTH.shape)
    assert mse(sv.denoise_cine(noisy).image, TRUTH[0]) < mse(noisy.mean(axis=0), TRUTH[0])


@pytest.mark.parametrize(
    ("frames", "noise"), [(np.ones((6, 5, 5)), None), (NOISY[[0] * 8], None), (NOISY, 0)]
)
def test_a_sequence_without_noise_comes_back_as_it_was(frames, noise):
    result = sv.denoise_cine(frames, noise)
    assert np.array_equal(result.image, frames)
    assert result.risk.mse == 0


def test_missing_pixels_stay_and_spoil_no_neighbour(plain):
    frames = NOISY.copy()
    frames[3, 5, 5], frames[:, 20, 20] = np.nan, np.inf
    missing, result = ~np.isfinite(frames), sv.denoise_cine(frames)
    np.testing.assert_array_equal(result.image[missing], frames[missing])
    beside = ndimage.binary_dilation(missing) & ~missing
    assert rms((result.image - plain.image)[beside]) < 2
    assert np.isnan(result.predict([0.5]).image).sum() == 2


@pytest.mark.parametrize("kept", [DISC, (np.arange(16) != 3)[:, None, None]], ids=["disc", "frame"])
def test_zeroed_parts_stay(kept):
    result = sv.denoise_cine(NOISY * kept)
    assert not np.any(result.image * ~kept)
    assert np.median(result.noise.sigma[result.noise.sigma > 0]) == pytest.approx(8, rel=0.15)
    assert mse(result.image, TRUTH * kept) < 0.2 * mse(NOISY * kept, TRUTH * kept)


def test_the_noise_and_mask_of_one_frame_are_matched_by_name():
    sigma = labelled(ramp(DISC.shape, 4, 12))
    noise = sv.Noise(sigma.T, [[1, 0.3], [1]])
    frames = labelled(
        TRUTH + sv.Noise(sigma.values[None], [[1], [1], [1, 0.3]]).sample(TRUTH.shape),
        ("time", "y", "x"),
    )
    result = sv.denoise_cine(frames, noise, mask=labelled(DISC).T)
    assert result.noise.lag_one == (0, 0, 0.3)
    assert np.array_equal(result.noise.sigma[5], sigma * DISC)
    assert np.array_equal(result.image.values[:, ~DISC], frames.values[:, ~DISC])
    assert mse(result.image.values[:, DISC], TRUTH[:, DISC]) < 0.15 * 64


@pytest.mark.parametrize("factor", [1e-20, 1e20])
def test_units_do_not_matter_and_labels_come_out(plain, factor):
    frames = labelled(NOISY * factor, ("time", "y", "x"))
    result = sv.denoise_cine(frames)
    assert_same_labels(result.image, frames)
    assert result.period == 8
    assert rms(result.image / factor - plain.image) < 0.08
    assert result.predict([0.25]).image.time == 0.25
    assert np.array_equal(frames, NOISY * factor)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"frames": NOISY[:5]}, "6 to 2000 frames"),
        ({"frames": NOISY[0]}, "time, row, column"),
        ({"frames": NOISY * 1j, "unbias": True}, "complex"),
        ({"times": np.zeros(16)}, "same time"),
        ({"times": np.arange(15)}, "16 frames"),
        ({"period": -1}, "positive"),
        ({"times": 50 * np.arange(16), "period": 0.8}, "units of times"),
        ({"noise": 8**2}, "variance"),
        ({"noise": np.ones(16)}, "same axes"),
    ],
)
def test_errors_name_the_cause(change, message):
    with pytest.raises(ValueError, match=message):
        sv.denoise_cine(**{"frames": NOISY, **change})


@pytest.mark.parametrize("sigma", [0.5, 2])
def test_movement_between_few_clean_frames_is_not_taken_for_noise(sigma):
    truth = phantoms.artery(6)
    result = sv.denoise_cine(truth + sigma * np.random.default_rng(0).standard_normal(truth.shape))
    assert np.median(result.noise.sigma) < 1.5 * sigma
    assert np.mean((result.image - truth) ** 2) < 0.4 * sigma**2


def test_noise_shared_between_frames_is_not_taken_for_a_smaller_one():
    shared = ndimage.uniform_filter1d(white((24, 48, 48)), 2, axis=0, mode="wrap") * np.sqrt(2)
    assert np.median(estimate_cine_noise(100 + 5 * shared).sigma) == pytest.approx(5, rel=0.15)
