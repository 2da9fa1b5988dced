import numpy as np
import pytest

from benchmarks.noisy import BRAIN
from svsure_lib import phantoms, pod


def test_the_brain_is_t2_weighted_on_an_empty_background():
    assert BRAIN.shape == (98, 116)
    assert 1900 < BRAIN.max() <= 2000.001
    assert BRAIN.min() == BRAIN[0, 0] == 0
    assert np.median(BRAIN[BRAIN > 0]) < BRAIN.max() / 2  # fluid outshines tissue


def test_the_real_scan_has_noise_in_its_air():
    scan = phantoms.t2_scan()
    assert scan.shape == (128, 128)
    assert 5 < scan[2:14, 2:14].std() < 13


@pytest.mark.parametrize("q", [0.5, 2])
def test_the_noise_map_has_its_snr_and_widths(q):
    sigma, tissue = phantoms.noise_map(BRAIN, q, 3), BRAIN > 0
    assert BRAIN[tissue].mean() / sigma[tissue].mean() == pytest.approx(3)
    bump = phantoms.noise_map(np.ones((201, 201)), q, 3, floor=0)
    assert bump[100 + int(18 * q), 100] / bump.max() == pytest.approx(np.exp(-0.5))
    assert bump[100, 100 + int(46 * q)] / bump.max() == pytest.approx(np.exp(-2))
    with pytest.raises(ValueError, match="positive"):
        phantoms.noise_map(BRAIN, q, 0)


def test_the_artery_is_periodic_and_seeded():
    frames = phantoms.artery()
    assert frames.shape == (50, 61, 61)
    np.testing.assert_allclose(phantoms.artery(np.arange(50) / 50 + 1), frames)
    assert not np.allclose(phantoms.artery(rng=1), frames)
    variances = pod.decompose(frames).variances
    assert variances[0] < 0.9 * variances.sum() < variances[:3].sum()


def test_the_lumen_has_the_stated_radius():
    area = np.sum(phantoms.artery()[:, 17:44, 13:40] > 55, axis=(1, 2))
    np.testing.assert_allclose(
        np.sqrt(area / np.pi), phantoms.artery_radius(np.arange(50) / 50), atol=0.3
    )


def test_the_windkessel_obeys_its_equation():
    times, step = np.linspace(0, 0.6, 25), 1e-5
    now, soon = (phantoms.windkessel(t, 0.9, 2.0, period=0.6) for t in (times, times + step))
    balance = phantoms.inflow(times, 0.6) - now / 0.9
    np.testing.assert_allclose(2.0 * (soon - now) / step, balance, atol=0.5)  # of up to 470 mL/s


def test_a_numpy_integer_is_a_number_of_frames():
    assert np.array_equal(phantoms.artery(np.int64(6)), phantoms.artery(6))
