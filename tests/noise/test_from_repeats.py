import numpy as np
import pytest
from scipy import ndimage

import svsure_lib as sv
from benchmarks.noisy import BRAIN, LAG_ONE, complex_white, rms, sigma_map, through_k_space, white
from benchmarks.scans import phantom_pair, spine_repeats
from svsure_lib.noise.from_repeats import _unmoved
from tests.labels import assert_same_labels, labelled

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
PAIR = (2, *BRAIN.shape)


@pytest.mark.parametrize(("count", "tolerance"), [(2, 0.08), (8, 0.05)])
@pytest.mark.parametrize("shape", ["uniform", "ramp", "bowl", "q = 1"])
def test_follows_the_sigma_map(shape, count, tolerance):
    sigma = sigma_map(shape, 4)
    noise = sv.measure_noise(BRAIN + sigma * white((count, *BRAIN.shape)))
    assert rms(noise.sigma - sigma) < tolerance * rms(sigma)
    assert np.mean(noise.sigma**2) == pytest.approx(np.mean(sigma**2), rel=3 * noise.uncertainty)
    assert noise.lag_one == (0, 0)


@pytest.mark.parametrize("kind", LAG_ONE)
def test_finds_the_correlation_of_filtered_k_space(kind):
    images, gains = zip(*(through_k_space(BRAIN + 300 * n, kind) for n in white(PAIR)), strict=True)
    noise = sv.measure_noise(images)
    assert rms(noise.sigma) == pytest.approx(300 * gains[0], rel=0.05)
    assert noise.lag_one == pytest.approx([LAG_ONE[kind]] * 2, abs=0.03)


@pytest.mark.parametrize("part", [np.asarray, np.abs], ids=["complex", "magnitude"])
def test_gives_the_sigma_of_one_channel(part):
    noise = sv.measure_noise(part(BRAIN + 150 * complex_white(PAIR)))
    assert noise.rician == (part is np.abs)
    for region in (BRAIN > 0, BRAIN == 0):
        assert rms(noise.sigma[region]) == pytest.approx(150, rel=0.06)


DISC = ndimage.gaussian_filter(1000.0 * (np.hypot(*np.indices(BRAIN.shape) - 50) < 35), 0.7)


@pytest.mark.parametrize(
    "scenes",
    [
        [BRAIN, 1.1 * BRAIN + 200],
        [BRAIN, BRAIN + np.linspace(0, 30, 116)],
        [DISC, ndimage.shift(DISC, (0.5, 0.3))],
    ],
    ids=["gain and offset", "smooth drift", "shifted rim"],
)
def test_is_unmoved_by_changes_that_are_not_noise(scenes):
    noise = sv.measure_noise(scenes + 10 * white(PAIR))
    assert rms(noise.sigma - 10) < 0.8
    assert np.abs(noise.lag_one).max() < 0.06


@pytest.mark.parametrize("seed", range(4))
def test_a_peak_of_sigma_is_not_taken_for_movement(seed):
    sigma = sigma_map("q = 0.5", 2)
    fields = sigma * ndimage.gaussian_filter(white((4, *BRAIN.shape), seed), (0, 0.8, 0.8)) * 2.8
    repeats, live = (BRAIN + fields)[:, None], np.ones((1, *BRAIN.shape), bool)
    still = _unmoved(np.diff(repeats, axis=0) / 2**0.5, repeats.mean(axis=0), live)
    assert np.average(still[0], weights=sigma**2) > 0.95


@pytest.mark.parametrize(
    "background", [0, np.nan, white(BRAIN.shape, 1)], ids=["zero", "NaN", "frozen"]
)
def test_a_background_that_never_changes_has_no_noise(background):
    kept = BRAIN > 0
    noise = sv.measure_noise(np.where(kept, BRAIN + 50 * white(PAIR), background))
    assert rms(noise.sigma[kept] - 50) < 4
    assert np.mean(noise.sigma[~kept] > 0) < 0.01
    assert noise.lag_one == (0, 0)


def test_a_mostly_zero_image_keeps_its_noise():
    repeats = np.zeros((4, 64, 64))
    repeats[:, 30:32, 10:40] = 100 + white((4, 2, 30))
    assert rms(sv.measure_noise(repeats).sigma[30:32, 10:40]) == pytest.approx(1, rel=0.2)


def test_noise_below_one_step_of_rounding():
    repeats = np.round(50 + 0.4 * white((2, 64, 64)))
    assert rms(sv.measure_noise(repeats).sigma) == pytest.approx(repeats.std(), rel=0.05)


@pytest.mark.parametrize("shape", [(1, 900), (1, 30, 30), (30, 30, 1), (3, 30, 30), (16, 16, 16)])
def test_finds_no_correlation_in_white_noise_of_any_shape(shape):
    for seed in range(3):
        noise = sv.measure_noise(100 + white((2, *shape), seed))
        assert noise.sigma.shape == shape
        assert rms(noise.sigma) == pytest.approx(1, rel=0.07)
        assert [len(lags) for lags in noise.correlation] == [1] * len(shape)


def test_units_labels_and_unsigned_integers():
    repeats = np.round(1000 + BRAIN + 50 * white(PAIR))
    expected = sv.measure_noise(repeats).sigma
    assert np.array_equal(sv.measure_noise(repeats.astype(np.uint16)).sigma, expected)
    scaled = labelled(1e20 * repeats, ("repeat", "y", "x"))
    noise = sv.measure_noise(scaled)
    assert_same_labels(noise.sigma, scaled.isel(repeat=0, drop=True))
    np.testing.assert_allclose(noise.sigma / 1e20, expected, rtol=1e-6)


def test_on_real_scans(scans):
    pair = sv.measure_noise(phantom_pair())
    assert pair.sigma[118:138, 118:138].mean() == pytest.approx(9.8, rel=0.1)
    assert pair.sigma.max() < 12
    assert max(pair.lag_one) < 0.05
    spine = sv.measure_noise(spine_repeats())
    assert 50 < np.median(spine.sigma) < 72
    assert spine.lag_one[:2] == pytest.approx((0.10, 0.26), abs=0.06)


@pytest.mark.parametrize(
    ("repeats", "message"),
    [
        (BRAIN, "two or more images"),
        ([BRAIN], "two or more images"),
        ([BRAIN, BRAIN], "identical"),
        ([BRAIN + white(BRAIN.shape), 0 * BRAIN], "not blank"),
        ([BRAIN + white(BRAIN.shape)] * 2 + [0 * BRAIN], "not blank"),
        ([BRAIN, BRAIN * np.nan], "no pixel is finite"),
        (white((2, 1, 1)), "each repeat is constant"),
        (np.pad(white((2, 2, 2)), [(0, 0), (20, 20), (20, 20)]), "only 4 pixels"),
    ],
)
def test_errors_name_the_cause(repeats, message):
    with pytest.raises(ValueError, match=message):
        sv.measure_noise(repeats)


@pytest.mark.parametrize("turn", [0.3, 1.5, 2, np.pi])
def test_a_drift_in_phase_is_not_noise(turn):
    repeats = (BRAIN + 80 * complex_white(PAIR)) * np.exp([0, 1j * turn])[:, None, None]
    assert rms(sv.measure_noise(repeats).sigma) == pytest.approx(80, rel=0.03)


@pytest.mark.parametrize("count", [4, 9, 12, 14, 20, 40])
def test_uniform_noise_gets_a_uniform_map_from_any_number_of_repeats(count):
    sigma = sv.measure_noise(BRAIN + 50 * white((count, *BRAIN.shape), count)).sigma
    assert rms(sigma - 50) < 0.04 * 50
