"""Denoising keeps what will be measured: an activation, a transient, a phase and a flow."""

import numpy as np
import pytest
from scipy import ndimage, stats

import svsure_lib as sv
from benchmarks import measurements, scans
from benchmarks.noisy import BRAIN, complex_white, mse, rms, white
from benchmarks.studies import Activation, Calcium, Perfusion, complex_diffusion


def test_an_activation_is_kept_and_stays_where_it_is():
    studies = [Activation.draw(seed) for seed in (20, 21)]
    results = [(each, sv.denoise_series(each.noisy).image) for each in studies]
    assert np.mean([each.false_positives(series) for each, series in results]) < 0.005
    assert np.mean([each.effect_kept(series) for each, series in results]) > 0.85


@pytest.mark.parametrize("side", [8, 20])
def test_a_wide_activation_does_not_leak_through_the_shared_modes(side):
    is_on, active = np.arange(60) // 10 % 2 == 1, np.zeros(BRAIN.shape, bool)
    active[35 : 35 + side, 30 : 30 + side] = True
    truth = BRAIN + 20 * np.multiply.outer(is_on, active)
    result = sv.denoise_series(truth + 15 * white(truth.shape)).image
    distant = result[:, (BRAIN > 400) & (ndimage.distance_transform_edt(~active) > 10)]
    assert np.mean(stats.ttest_ind(distant[is_on], distant[~is_on])[1] < 0.001) < 0.005


@pytest.mark.parametrize("radius", [7, 10])
def test_a_perfusion_deficit_too_faint_for_local_pca_keeps_most_of_its_depth(radius):
    studies = [Perfusion.draw(seed, radius) for seed in range(30, 34)]
    assert (
        np.mean([each.deficit_kept(sv.denoise_series(each.noisy).image) for each in studies]) > 0.6
    )


@pytest.mark.parametrize(("photons", "least"), [(20, 0.86), (2, 0.5)])
def test_calcium_transients_keep_their_peaks(photons, least):
    study = Calcium.draw(20, photons)
    result = sv.denoise_series(study.noisy).image
    assert study.peak_kept(result) > least
    assert mse(result, study.truth) < 0.05 * mse(study.noisy, study.truth)


@pytest.mark.parametrize("denoise", [sv.denoise_series, sv.denoise_cine])
@pytest.mark.parametrize(
    ("step", "count", "peak"),
    [(2, 40, 150), (5, 25, 60), (30, 10, 400), (30, 20, 3000), (5, 300, 100)],
)
def test_spots_that_move_or_blink_are_not_taken_for_noise(denoise, step, count, peak):
    rng, points = np.random.default_rng(step), np.zeros((20, 64, 64))
    places = rng.uniform(0, 64, (2, 1, count)) + step * rng.normal(size=(2, 20, count)).cumsum(1)
    points[np.arange(20)[:, None], *places.astype(int) % 64] = 2 * np.pi * 1.3**2 * peak
    truth = 10 + ndimage.gaussian_filter(points, (0, 1.3, 1.3))
    noisy = rng.poisson(truth)
    result = denoise(noisy).image
    assert mse(result, truth) < mse(noisy, truth)
    assert result[points > 0].mean() > 0.9 * truth[points > 0].mean()


@pytest.mark.parametrize("denoise", [sv.denoise_series, sv.denoise_cine])
@pytest.mark.parametrize(("width", "sigma"), [(1.5, 1), (2, 4), (3, 10)])
def test_a_texture_that_is_new_in_each_frame_is_not_taken_for_noise(denoise, width, sigma):
    field = ndimage.gaussian_filter(white((12, 48, 48), 1), (0.5, width, width))
    truth = 100 + 20 * field / field.std()
    assert mse(denoise(truth + sigma * white(truth.shape)).image, truth) < 0.5 * sigma**2


@pytest.mark.parametrize("radians", [1, 3])
def test_complex_volumes_beat_their_magnitudes_whatever_their_phase(radians):
    noisy, truth = complex_diffusion(20, radians, shape=(32, 32, 6))
    from_complex, from_magnitudes = (abs(sv.denoise_series(y).image) for y in (noisy, abs(noisy)))
    assert mse(from_complex, truth) < mse(from_magnitudes, truth)


def test_a_complex_cine_keeps_its_flow():
    radius = np.hypot(*np.indices((40, 40)) - 20) / 8
    phase = np.multiply.outer(1 + np.sin(np.arange(20) * np.pi / 10), np.maximum(1 - radius**2, 0))
    truth = (30 + 70 * (radius < 1)) * np.exp(1j * phase)
    result = sv.denoise_cine(truth + 8 * complex_white(truth.shape)).image
    assert mse(result, truth) < 0.2 * 2 * 8**2
    assert np.angle(result)[:, radius < 1].sum() == pytest.approx(phase.sum(), rel=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_the_noise_of_a_phase_is_found_in_a_vessel_beside_a_lung(seed):
    rng = np.random.default_rng(seed)
    frames, snr = rng.choice([16, 24, 30]), rng.uniform(15, 60)
    radius = np.hypot(*np.indices((48, 48)) - 24) / rng.uniform(4, 8)
    pulse = np.exp(-((np.linspace(-3, 5, frames)) ** 2))
    flow = np.multiply.outer(pulse, np.maximum(1 - radius**2, 0))
    magnitude = np.where(radius > rng.uniform(1.3, 2.5), 0.5, snr)
    phase = np.angle(magnitude * np.exp(1j * flow) + complex_white(flow.shape, seed))
    result, vessel = sv.denoise_series(phase), radius < 1
    assert rms(result.noise.sigma[:, vessel]) == pytest.approx(1 / snr, rel=0.25)
    assert mse(result.image[:, vessel], flow[:, vessel]) < 1 / snr**2


@pytest.mark.usefixtures("scans")
def test_the_real_stroke_volume_is_kept_whole_or_cropped():
    assert np.abs(measurements.stroke_volume()["stroke volume (%)"]["svsure"]).max() < 1


@pytest.mark.usefixtures("scans")
@pytest.mark.parametrize("vessel", list(measurements.AORTAS))
@pytest.mark.parametrize("reach", [24, 34, 42])
def test_the_noise_of_a_lung_does_not_spread_into_a_cropped_vessel(vessel, reach):
    point = np.array(measurements.AORTAS[vessel])
    view = np.s_[:, *map(slice, point - reach, point + reach)]
    magnitude, phases = (scans.stored("aorta_flow", key)[view] for key in ("magnitude", "phase"))
    found = sv.lumen.measure_lumen(magnitude, (reach, reach), spacing=1)
    lumen, velocity = found.fractions(phases.shape[1:]), phases - 2048
    for denoise, most in (sv.denoise_cine, 0.01), (sv.denoise_series, 0.03):
        flow = np.sum(lumen * denoise(velocity).image)
        assert flow == pytest.approx(np.sum(lumen * velocity), rel=most)


@pytest.mark.parametrize("denoise", [sv.denoise_series, sv.denoise_cine])
@pytest.mark.parametrize("frames", [6, 16])
@pytest.mark.parametrize("photons", [0.05, 0.15, 0.5])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_rare_photons_on_a_black_field_are_denoised(denoise, frames, photons):
    truth = np.tile(photons * sv.phantoms.brain()[::2, ::2] / 750, (frames, 1, 1))
    counts = np.random.default_rng(frames).poisson(truth)
    assert np.mean((denoise(counts).image - truth) ** 2) < 0.5 * np.mean((counts - truth) ** 2)


@pytest.mark.parametrize("denoise", [sv.denoise_series, sv.denoise_cine])
@pytest.mark.parametrize("photons", [0.2, 0.5, 1])
def test_a_photomultiplier_that_seldom_catches_a_photon(denoise, photons):
    """Most pixels hold only the faint read noise, which must not pass for all of the noise."""
    rng = np.random.default_rng(0)
    truth = np.tile(photons * (1 + sv.phantoms.brain()[::2, ::2] / 400), (16, 1, 1))
    noisy = rng.gamma(2 * rng.poisson(truth), 0.5) + 0.1 * rng.standard_normal(truth.shape)
    for sigma in None, np.sqrt(1.5 * truth + 0.01):
        result = denoise(noisy, sigma).image
        assert np.mean((result - truth) ** 2) < 0.3 * np.mean((noisy - truth) ** 2)


@pytest.mark.parametrize("count", [4, 6, 12])
@pytest.mark.parametrize("photons", [0.06, 0.1, 0.2])
def test_a_short_series_of_rare_counts_is_denoised(count, photons):
    truth = np.tile(photons * (0.1 + sv.phantoms.brain()[::2, ::2] / 400), (count, 1, 1))
    noisy = np.random.default_rng(count).poisson(truth)
    result = sv.denoise_series(noisy).image
    assert np.mean((result - truth) ** 2) < 0.3 * np.mean((noisy - truth) ** 2)
