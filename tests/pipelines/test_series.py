import joblib
import nibabel
import numpy as np
import pytest
import xarray as xr
from dipy.data import get_fnames
from scipy import ndimage

import svsure_lib as sv
from benchmarks import series as benchmark
from benchmarks import series_cases as cases
from benchmarks.noisy import BRAIN, complex_white, mse, white
from benchmarks.scans import stored
from benchmarks.series_maps import t2_map
from benchmarks.series_peers import dipy_mppca
from svsure_lib.pipelines import series as pipeline

TIMES = cases.ECHO_TIMES[1::2]
ECHOES = sv.phantoms.echoes(TIMES)
CROP = ECHOES[:, 20:76, 4:68]  # tissue, and some air


def noisy(truth, snr=15, lag=0.0, seed=0):
    return truth + cases.noise_like(truth, snr, lag, seed)[0]


def one_by_one(series):
    return np.array([sv.denoise(volume).image for volume in series])


@pytest.mark.parametrize(("lag", "most"), [(0, 0.85), (0.45, 0.5)])
@pytest.mark.parametrize("truth", [CROP, cases.fibres(*cases.ONE_SHELL, (24, 24, 7), seed=5)])
def test_beats_mppca_and_knows_its_noise_and_its_error(truth, lag, most):
    noise, sigma = cases.noise_like(truth, 15, lag, 1)
    result = sv.denoise_series(truth + noise)
    error = mse(result.image, truth)
    assert error < most * mse(dipy_mppca(truth + noise), truth)
    assert abs(result.risk.mse - error) < 1.96 * result.risk.stderr < 0.1 * mse(noise, 0)
    assert np.median(result.noise.sigma / sigma) == pytest.approx(1, abs=0.03)
    assert result.noise.lag_one[:3] == pytest.approx((0, lag, lag), abs=0.04)
    for quarter in np.array_split(np.argsort(result.std, axis=None), 4):
        true = mse(result.image.flat[quarter], truth.flat[quarter])
        assert 1 / 1.5**2 < mse(result.std.flat[quarter], 0) / true < 1.5**2


@pytest.mark.parametrize("echoes", [[0, 6], [0, 4, 8], [4, 4], [0, 3, 6, 9, 12]])
def test_few_volumes_do_no_worse_than_each_alone(echoes):
    truth = CROP[echoes]
    series = noisy(truth)
    assert mse(sv.denoise_series(series).image, truth) < mse(one_by_one(series), truth)


@pytest.mark.parametrize("pixels", [1, 4])
def test_a_moving_subject_does_no_worse_than_each_volume_alone(pixels):
    rng = np.random.default_rng(2)
    moved = (ndimage.rotate(echo, pixels * rng.normal(), reshape=False) for echo in ECHOES[:8])
    truth = np.array([ndimage.shift(echo, pixels * rng.normal(size=2)) for echo in moved])
    series = noisy(truth, 25, 0.3)
    assert mse(sv.denoise_series(series).image, truth) < 1.02 * mse(one_by_one(series), truth)


def test_what_is_outside_a_mask_is_kept_and_has_no_effect():
    series, mask = noisy(CROP), CROP[0] > 500
    spoilt = np.where(mask, series, 1e6 * white(series.shape))
    result, other = (sv.denoise_series(each, mask=mask) for each in (series, spoilt))
    np.testing.assert_array_equal(result.image[:, mask], other.image[:, mask])
    np.testing.assert_array_equal(other.image[:, ~mask], spoilt[:, ~mask])
    whole = sv.denoise_series(series).image
    assert mse(result.image[:, mask], CROP[:, mask]) < 1.1 * mse(whole[:, mask], CROP[:, mask])
    zeroed = sv.denoise_series(series * mask)
    np.testing.assert_allclose(zeroed.image, result.image * mask)


def test_copies_blanks_and_gaps():
    series = noisy(CROP)
    series[3], series[5], series[7, 20:30, 30:40] = series[2], 0, np.nan
    result, plain = sv.denoise_series(series), np.r_[0:3, 8:16]
    np.testing.assert_array_equal(result.image[3], result.image[2])
    assert not result.image[5].any() and not result.std[5].any()
    np.testing.assert_array_equal(np.isnan(result.image), np.isnan(series))
    assert mse(result.image[plain], CROP[plain]) < 0.1 * mse(series[plain], CROP[plain])
    twice = sv.denoise_series(series[[0, 0]])
    np.testing.assert_allclose(twice.image[1], sv.denoise(series[0]).image)
    assert sv.denoise_series(np.ones((3, 8, 8))).risk.input_mse == 0


def test_sure_is_unbiased_for_a_long_series_of_equal_volumes():
    truth, scores = np.broadcast_to(CROP[0, :32, :32], (120, 32, 32)), []
    for seed in range(8):
        noise = sv.Noise(20, [[1]] * 3, rician=False)
        result = sv.denoise_series(truth + noise.sample(truth.shape, seed), noise)
        scores.append((result.risk.mse - mse(result.image, truth)) / result.risk.stderr)
    assert abs(np.mean(scores)) < 3 / np.sqrt(len(scores))


@pytest.mark.parametrize("width", [0.6, 0.85])
def test_sigma_is_found_when_the_noise_is_strongly_correlated(width):
    field = ndimage.gaussian_filter(white(ECHOES.shape), (0, width, width))
    result = sv.denoise_series(ECHOES + 100 * field / field.std())
    assert np.median(result.noise.sigma) == pytest.approx(100, rel=0.06)


def test_a_volume_with_more_noise_gets_its_own_sigma():
    sigma = np.where(np.isin(range(16), [3, 9]), 400, 100).reshape(-1, 1, 1)
    result = sv.denoise_series(CROP + sigma * white(CROP.shape))
    np.testing.assert_allclose(np.median(result.noise.sigma / sigma, axis=(1, 2)), 1, atol=0.08)
    assert mse(result.image[3], CROP[3]) < 0.02 * 400**2


@pytest.mark.parametrize("seed", range(8))
def test_noisier_volumes_are_found_wherever_they_lie(seed):
    rng = np.random.default_rng(seed)
    truth = CROP[:: rng.choice([1, 2])]
    sigma = np.full((len(truth), 1, 1), 40.0)
    sigma[rng.choice(len(truth), rng.integers(1, 4), replace=False)] *= rng.uniform(4, 8)
    found = sv.denoise_series(truth + sigma * white(truth.shape, seed)).noise.sigma
    np.testing.assert_allclose(np.median(found / sigma, axis=(1, 2)), 1, atol=0.25)


def frames_of_unequal_duration(rng):
    """Count rates as in dynamic PET, whose early frames are short."""
    seconds = np.repeat([1, 3, 10, 30], 4)[:, None, None]
    rates = (BRAIN / 20 + 1) * (1 - np.exp(-np.arange(1, 17) / 4))[:, None, None]
    pair = np.array([rng.poisson(rates * seconds) / seconds, rates])
    return ndimage.gaussian_filter(pair, rng.uniform(0.6, 1), axes=(2, 3))


def decaying_counts(rng):
    """Counts that are mostly zero in the later images, as in lifetime imaging."""
    decay = np.exp(-np.arange(16) / rng.uniform(3, 5))[:, None, None]
    photons = (BRAIN / 200 + 0.1) * decay
    return rng.poisson(photons), photons


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", [frames_of_unequal_duration, decaying_counts])
def test_each_image_gets_its_own_variance(family, seed):
    noisy, truth = family(np.random.default_rng(seed))
    result = sv.denoise_series(noisy)
    found, true = (np.mean(each**2, axis=(1, 2)) for each in (result.noise.sigma, noisy - truth))
    assert found == pytest.approx(true, rel=0.3)
    assert np.mean((result.image - truth) ** 2) < 0.3 * true.mean()


def test_noise_that_frames_share_is_seen():
    truth = sv.phantoms.artery(24)
    noise = sv.Noise(10, [[1, 0.45], [1], [1]]).sample(truth.shape)
    result = sv.denoise_series(truth + noise)
    assert result.noise.lag_one[0] == pytest.approx(0.45, abs=0.1)
    assert mse(result.image, truth) < 0.1 * 10**2


def test_the_floor_of_a_magnitude_is_removed_from_t2():
    magnitude = np.abs(ECHOES + 250 * (white(ECHOES.shape) + 1j * white(ECHOES.shape, 1)))
    result, true = sv.denoise_series(magnitude), t2_map(ECHOES, TIMES)
    tissue = (true < 120) & (ECHOES[0] > 1000)
    assert result.unbiased and np.median(result.noise.sigma) == pytest.approx(250, rel=0.04)
    # Smoothing biases T2 beside fluid whatever the noise, so that part is measured without a floor.
    floorless = t2_map(sv.denoise_series(ECHOES + 250 * white(ECHOES.shape)).image, TIMES)
    before, after = (
        np.mean((t2_map(v, TIMES) - floorless)[tissue]) for v in (magnitude, result.image)
    )
    assert abs(after) < 1 < 10 < before


@pytest.mark.parametrize("marker", [np.nan, np.inf])
@pytest.mark.parametrize("volumes", [3, slice(None)], ids=["one volume", "all"])
def test_missing_values_in_a_magnitude_stay_and_spoil_no_others(marker, volumes):
    series = np.abs(ECHOES + 150 * (white(ECHOES.shape) + 1j * white(ECHOES.shape, 1)))
    series[volumes, 40:44, 40:44] = marker
    result, seen = sv.denoise_series(series), np.isfinite(series)
    assert result.unbiased
    np.testing.assert_array_equal(result.image[~seen], series[~seen])
    assert mse(result.image[seen], ECHOES[seen]) < 0.15 * mse(series[seen], ECHOES[seen])


@pytest.mark.parametrize("fraction", [0.07, 0.2])
def test_missing_values_that_differ_from_volume_to_volume(fraction):
    series = noisy(CROP)
    seen = np.random.default_rng(0).random(series.shape) > fraction
    result = sv.denoise_series(np.where(seen, series, np.nan))
    assert mse(result.image[seen], CROP[seen]) < 0.6 * mse(series[seen], CROP[seen])


def test_counts_keep_their_mean():
    truth = CROP / 100 + 0.5
    counts = np.random.default_rng(0).poisson(truth)
    result = sv.denoise_series(counts)
    assert isinstance(result.noise.law, sv.noise.Photon) and not result.unbiased
    assert result.image.mean() == pytest.approx(counts.mean(), rel=1e-3)
    assert mse(result.image, truth) < 0.1 * mse(counts, truth)


def test_complex_echoes_with_a_phase_of_their_own():
    phase = np.exp(1j * np.multiply.outer(TIMES / 200, np.linspace(-3, 3, CROP.shape[-1])))
    truth = CROP * phase[:, None]
    result = sv.denoise_series(truth + 100 * (white(CROP.shape) + 1j * white(CROP.shape, 1)))
    assert np.median(result.noise.sigma) == pytest.approx(100, rel=0.03)
    assert mse(result.image, truth) < 0.1 * 2 * 100**2


def test_a_lesion_and_a_spot_survive(monkeypatch):
    monkeypatch.setattr(benchmark, "PEERS", {})
    kept = benchmark.small_things()
    assert (kept.lesion > 0.92).all() and (kept.spot > 0.7).all()


@pytest.mark.parametrize("unit", [1e-160, 1e-25, 1e12, 1e160])
def test_units_do_not_matter(unit):
    series = noisy(CROP)
    expected = sv.denoise_series(series).image
    assert mse(sv.denoise_series(series * unit).image / unit, expected) < 1e-3 * mse(expected, CROP)


def test_any_axis_with_labels_and_a_given_sigma():
    series = CROP + 100 * white(CROP.shape)
    expected = sv.denoise_series(series, 100)
    labelled = xr.DataArray(np.moveaxis(series, 0, -1)[:, :, None], dims=("x", "y", "z", "echo"))
    result = sv.denoise_series(labelled, np.full(labelled.shape[:3], 100), axis=-1)
    assert result.image.dims == result.std.dims == result.noise.sigma.dims == labelled.dims
    np.testing.assert_allclose(result.image.squeeze().T.values.mT, expected.image, atol=1)
    assert expected.risk.input_mse == pytest.approx(100**2)
    again = sv.denoise_series(labelled, result.noise, axis=-1)
    np.testing.assert_allclose(again.image, result.image, atol=1)


def test_tiles_leave_no_seam_and_dask_gives_the_same(monkeypatch):
    from dask.distributed import Client

    series = noisy(CROP)
    whole = sv.denoise_series(series)
    monkeypatch.setattr(pipeline, "TILE_VALUES", CROP.size // 3)
    tiled = sv.denoise_series(series)
    assert mse(tiled.image, whole.image) > 0
    overall = mse(tiled.image, CROP) / mse(whole.image, CROP)
    for seam in np.s_[:, 27:29], np.s_[:, :, 31:33]:
        assert mse(tiled.image[seam], CROP[seam]) < 1.1 * overall * mse(
            whole.image[seam], CROP[seam]
        )
    assert tiled.risk.mse == pytest.approx(whole.risk.mse, abs=whole.risk.stderr)
    with Client(processes=False, dashboard_address=None) as client:
        with joblib.parallel_config(backend="dask"):
            np.testing.assert_array_equal(sv.denoise_series(series).image, tiled.image)
        assert client.cluster.scheduler.n_tasks >= 4


@pytest.mark.usefixtures("scans")
@pytest.mark.parametrize("name", ["asl_repeats", "spine_repeats"])
def test_real_repeats_beside_mppca(name):
    series, scored, others = benchmark.real_repeats()[name]
    ours, theirs = (
        benchmark.left_on_repeats(result[scored], series[scored], others)
        for result in (sv.denoise_series(series, unbias=False).image, dipy_mppca(series))
    )
    assert ours < theirs


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        (CROP[0], {}, "two or more 2-D or 3-D"),
        (CROP[:1], {}, "two or more 2-D or 3-D"),
        (CROP[:, :3], {}, "at least 4×4"),
        (CROP, {"axis": 3}, "out of bounds"),
        (np.where(CROP.max() == CROP, 1e30, noisy(CROP)), {}, "marker for missing data"),
        (CROP + 0j, {"unbias": True}, "complex"),
        (CROP, {"mask": np.ones((5, 5))}, "the mask has shape"),
        (noisy(CROP), {"noise": 150**2}, "was a variance given"),
    ],
)
def test_bad_input(series, options, message):
    with pytest.raises(ValueError, match=message):
        sv.denoise_series(series, **options)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("series", [CROP, ECHOES, ECHOES.astype("f4")])
def test_a_series_without_noise_comes_back(series):
    np.testing.assert_allclose(sv.denoise_series(series).image, series, atol=0.1)


def test_the_floor_of_a_real_array_of_coils_is_found():
    """DIPY's scan is a sum of squares of 8 coils, which share some noise and so count as fewer."""
    scan = nibabel.load(get_fnames(name="test_piesno")).get_fdata()
    result = sv.denoise_series(scan, axis=-1)
    assert result.unbiased and 5 < result.noise.law.coils < 9


@pytest.mark.parametrize("seed", range(2))
def test_the_floor_of_a_diffusion_series_is_found(seed):
    fibres = cases.fibres(*cases.MEDIUM, (48, 48, 10), seed=31 + seed)
    noisy = np.abs(fibres + 55 * complex_white(fibres.shape, seed))
    assert sv.denoise_series(noisy).noise.law == sv.noise.Magnitude()


@pytest.mark.usefixtures("scans")
def test_the_noise_of_a_whole_real_diffusion_series_is_measured():
    assert sv.denoise_series(stored("dwi_repeats", "series")).verdict == "helped"


@pytest.mark.usefixtures("scans")
def test_the_pulsation_of_a_real_diffusion_series_is_not_taken_for_speckle():
    series, scored, others = benchmark.real_repeats()["dwi_repeats"]
    result = sv.denoise_series(series, unbias=False)
    assert not isinstance(result.noise.law, sv.noise.Speckle)
    assert benchmark.left_on_repeats(result.image[scored], series[scored], others) < 0.95
