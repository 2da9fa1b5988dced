"""Sequences whose images share their noise, because they were interpolated, averaged or copied."""

import numpy as np
import pytest
from scipy import ndimage, signal

import svsure_lib as sv
from benchmarks.noisy import mse, white

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
CINE = sv.phantoms.artery(16)[:, 10:50, 6:46]
SIGMA = 10


def resampled(frames, count, order):
    """Round the cycle, by a spline of this order, or else in the Fourier domain."""
    if order is None:
        return signal.resample(frames, count)
    times = [np.arange(count) * len(frames) / count]
    weights = [
        ndimage.map_coordinates(each, times, order=order, mode="grid-wrap")
        for each in np.eye(len(frames))
    ]
    return np.tensordot(weights, frames, (0, 0))


@pytest.mark.parametrize("denoise", [sv.denoise_cine, sv.denoise_series])
@pytest.mark.parametrize("order", [0, 1, 3, None])
@pytest.mark.parametrize("count", [19, 25, 32, 40])
def test_a_cycle_that_was_resampled_to_more_frames(denoise, order, count):
    measured = CINE + SIGMA * white(CINE.shape, count)
    noisy, truth = (resampled(each, count, order) for each in (measured, CINE))
    result = denoise(noisy.round() if count % 2 else noisy)
    assert result.risk.input_mse == pytest.approx(mse(noisy, truth), rel=0.4)
    assert mse(result.image, truth) < 0.25 * mse(noisy, truth)


@pytest.mark.parametrize("filtered", [([1, 1], [1]), ([1], [1, -0.5])], ids=["pairs", "recursive"])
@pytest.mark.parametrize("count", [6, 8, 11, 24])
@pytest.mark.parametrize("decay", [0, 2])
def test_a_series_that_was_averaged_in_time(filtered, count, decay):
    truth = CINE[0] * np.exp(-np.linspace(0, decay, count))[:, None, None]
    noise = signal.lfilter(*filtered, white((count + 10, *CINE.shape[1:]), count), axis=0)[10:]
    result = sv.denoise_series(truth + SIGMA * noise / noise.std())
    assert result.noise.lag_one[0] == pytest.approx(0.5, abs=0.2)
    assert mse(result.image, truth) < 0.25 * SIGMA**2


@pytest.mark.parametrize(("source", "copy"), [(4, 5), (0, -1)])
def test_a_copied_frame_of_a_cine_keeps_its_own_mask(source, copy):
    noisy = CINE + SIGMA * white(CINE.shape)
    noisy[copy] = noisy[source]
    mask = np.ones(CINE.shape, bool)
    mask[copy, :10] = False
    result = sv.denoise_cine(noisy, mask=mask).image
    assert np.array_equal(result[~mask], noisy[~mask])
    assert mse(result[source], CINE[source]) < 0.5 * SIGMA**2
