"""With nothing set, on seeded families of input: never worse, and a stated error that holds."""

import itertools
from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from skimage import data, transform

import svsure_lib as sv
from benchmarks import cases, families, scans
from benchmarks.noisy import complex_white, draws, mse, rms, through_k_space, white
from svsure_lib.pipelines import checking
from svsure_lib.report import summary

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
B = cases.brain()
TISSUE = B > 300
GRASS = data.grass()[100:228, 200:328].astype(float)
SEEDS = range(20, 24)
NO_HARM = 1.02


def run(add, truth=B, **options):
    noisy, truth = add(truth, np.random.default_rng(12))
    result = sv.denoise(noisy, **options)
    return result, mse(result.image, truth), mse(noisy, truth)


def on_the_brain(name, noise_of, margin=0):
    """A family whose noise is plain, at a level that ``noise_of(between, one_of)`` draws."""

    def family(rng):
        return noise_of(*draws(rng))(np.pad(B, margin), rng)

    family.__name__ = name
    return family


PLAIN = [
    families.dark_field,
    families.flat_fielded,
    families.eight_bit_confocal,
    families.resampled_magnitude,
    families.scmos,
    families.ultrasound,
    families.dim_background,
    families.diffuse_background,
    on_the_brain("counts", lambda between, _: cases.photons(between(0.3, 30))),
    on_the_brain("confocal", lambda between, _: cases.confocal(between(2, 10))),
    on_the_brain("coils", lambda between, one_of: cases.coils(between(30, 60), one_of(4, 8))),
    on_the_brain("zero_filled", lambda between, _: cases.coils(between(60, 150), 1, "zero-filled")),
    on_the_brain(
        "enlarged", lambda between, one_of: cases.enlarged(between(40, 90), one_of(2, 4)), 24
    ),
    on_the_brain("ct", lambda between, _: cases.back_projected(between(40, 120), "hann")),
    on_the_brain("rows", lambda between, _: cases.striped(between(30, 80), between(20, 50))),
    on_the_brain("slices", lambda between, _: cases.by_slice(between(15, 40), between(60, 120))),
]
ALL = list(dict.fromkeys(PLAIN + families.FAMILIES))


@cache
def outcomes(family, seeds=SEEDS):
    """For each member: the true error, the stated one and its standard error, ÷ the input's."""
    rows = []
    for case in families.members(family, seeds):
        result = sv.denoise(case.noisy)
        errors = case.error(result.image), result.risk.mse, result.risk.stderr
        rows.append(np.divide(errors, case.error(case.noisy)))
    return np.array(rows)


@pytest.mark.parametrize("family", ALL, ids=lambda family: family.__name__)
def test_no_member_is_harmed_and_plain_noise_is_halved(family):
    true, stated, _ = outcomes(family).T
    assert true.max() < (0.5 if family in PLAIN else NO_HARM)
    assert stated.min() >= 0


def test_the_stated_error_is_near_the_true_one_and_its_interval_holds():
    rows = np.concatenate([outcomes(family) for family in ALL])
    true, stated, stderr = rows[np.isfinite(rows[:, 2])].T
    assert len(true) > 0.8 * len(rows)
    assert np.mean(np.abs(np.log2(stated / true)) < 1) > 0.85
    assert np.mean(np.abs(stated - true) < 1.96 * stderr) > 0.85
    assert np.median(stderr / true) < 0.5


@pytest.mark.parametrize(
    ("add", "truth"),
    [(cases.gaussian(2), GRASS), (cases.rounded(20, 200), B)],
    ids=["texture", "rounded"],
)
def test_hidden_noise_is_called_unknown_and_no_harm_is_done(add, truth):
    result, error, before = run(add, truth)
    assert error < 1.02 * before
    assert result.risk.stderr == np.inf and not result.noise.is_measured
    assert "repeat" in result.risk.caveat and result.verdict == "could not tell"
    assert result.error_left == 1


@pytest.mark.parametrize(
    ("family", "seeds", "median"),
    [
        (families.sharp_spots, 12, 0.5),
        (families.bright_pixels, 16, 0.5),
        (families.exported, 12, 0.35),
        (families.sector_scan, 24, 0.35),
        (families.saturated_cells, 16, 0.35),
        (families.smeared_counts, 24, 0.35),
        (families.filtered_counts, 24, 0.5),
        (families.registered, 12, 0.6),
        (families.abdominal_slice, 16, 0.35),
        (families.filtered_texture, 12, NO_HARM),
        (families.fractal, 24, NO_HARM),
        (families.mammogram, 6, NO_HARM),
        (families.coarse_slice, 12, NO_HARM),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_what_resembles_noise_or_hides_it_is_not_harmed(family, seeds, median):
    left = outcomes(family, range(seeds))[:, 0]
    assert np.median(left) < median and left.max() < NO_HARM


def test_noise_that_is_smeared_along_the_scan_line_is_not_taken_for_a_texture():
    true, stated, stderr = outcomes(families.smeared_lines, range(30, 42)).T
    assert np.median(true) < 0.2 and true.max() < NO_HARM
    assert np.all(true < stated + 4 * stderr)


def blurred_points(rng, *, densities, spread, widths):
    between = draws(rng)[0]
    points = (rng.random(B.shape) < between(*densities)) * rng.lognormal(0, spread, B.shape)
    return ndimage.gaussian_filter(points, between(*widths))


def dense_points(rng):
    truth = blurred_points(rng, densities=(0.03, 0.08), spread=1.5, widths=(0.5, 0.7))
    return cases.gaussian(draws(rng)[0](0.15, 0.4) * truth.mean())(truth, rng)


def test_dense_points_are_not_taken_for_sparse_counts():
    assert outcomes(dense_points, range(12))[:, 0].max() < 0.5


def clean_crowded_spots(rng):
    truth = blurred_points(rng, densities=(0.05, 0.3), spread=0.5, widths=(0.7, 1.1))
    return cases.gaussian(draws(rng)[0](0.002, 0.02) * truth.std())(truth, rng)


def test_crowded_spots_under_faint_noise_are_not_taken_for_smooth_noise():
    for case in families.members(clean_crowded_spots, range(12)):
        assert rms(sv.estimate_noise(case.noisy).sigma) < 0.1 * case.reference.std()
        assert case.error(sv.denoise(case.noisy).image) < NO_HARM * case.error(case.noisy)


def test_rough_tissue_beside_quiet_air_is_seldom_taken_for_photon_noise():
    left = outcomes(families.rough_tissue, range(60))[:, 0]
    assert np.mean(left > NO_HARM) < 0.17 and np.median(left) < 0.7


def test_a_sharp_texture_under_white_noise_is_seldom_harmed_and_never_much():
    left = []
    for picture, shrink in itertools.product([data.grass, data.gravel], [1, 2, 3]):
        whole = transform.downscale_local_mean(picture(), shrink)[:-1, :-1]
        for seed, snr in enumerate([1, 2, 3, 5, 8, 14]):
            truth = families.crop(whole, 128, np.random.default_rng(seed))
            noisy = truth + truth.std() / snr * white(truth.shape, seed)
            left.append(mse(sv.denoise(noisy).image, truth) / mse(noisy, truth))
    assert np.mean(np.array(left) > NO_HARM) < 0.05 and max(left) < 1.5


@pytest.mark.parametrize("seed", range(4))
def test_a_mask_that_holds_no_square_of_pixels_gives_no_warning(seed):
    mask = np.indices(B.shape)[0] % 2 == 0
    noisy = B + 300 * white(B.shape, seed)
    assert mse(sv.denoise(noisy, mask=mask).image, B) < NO_HARM * mse(noisy, B)


def test_small_bright_structures_are_denoised_and_their_error_is_stated():
    true, stated, _ = outcomes(families.bright_structures, range(20)).T
    assert true.max() < NO_HARM and np.quantile(true, 0.9) < 0.5
    assert np.mean(np.abs(np.log2(stated / true)) < 1) > 0.85


def test_the_faint_floor_of_a_tomogram_is_not_taken_for_all_its_noise():
    assert outcomes(families.tomogram, range(10, 18))[:, 0].max() < 0.5


def test_speckle_that_is_wider_than_the_first_patches_is_removed_whole():
    assert np.quantile(outcomes(families.ultrasound, range(12))[:, 0], 0.75) < 0.2


@pytest.mark.parametrize("family", [families.dim_background, families.diffuse_background])
def test_a_background_of_photons_is_seldom_taken_for_the_air_of_a_magnitude(family):
    members = families.members(family, range(60))
    assert sum(sv.estimate_noise(case.noisy).rician for case in members) <= 1


@pytest.mark.parametrize("seed", range(6))
def test_counts_that_have_the_snr_of_rayleigh_air_keep_their_background(seed):
    rng = np.random.default_rng(seed)
    truth = np.pi / (4 - np.pi) * (1 + (1 + seed) * families.cells(rng, 8, 80))
    series = rng.poisson(truth, (10, *truth.shape))
    assert sv.denoise_series(series).image.mean() == pytest.approx(series.mean())


def bright_background(rng):
    truth = families.crop(cases.validation_pictures()["cell"], 120, rng)
    return cases.gaussian(draws(rng)[0](45, 75))(truth, rng)


@pytest.mark.parametrize("seed", [191, 562, 621, 687])  # the nearest to one, of 600 draws
def test_smeared_counts_are_not_taken_for_the_air_of_an_array(seed):
    (case,) = families.members(families.smeared_counts, range(seed, seed + 1))
    result = sv.denoise(case.noisy)
    assert not result.noise.rician and case.error(result.image) < case.error(case.noisy)


def test_a_gaussian_background_is_not_taken_for_the_air_of_many_coils():
    members = families.members(bright_background, range(150))
    assert not any(sv.estimate_noise(case.noisy).rician for case in members)


@pytest.mark.parametrize("seed", range(4))
def test_noise_is_found_in_a_subject_whose_background_holds_only_a_smooth_glow(seed):
    glow = ndimage.gaussian_filter(white(B.shape, seed + 10), 3)
    truth = B + glow
    noisy = truth + (60 + 15 * seed) * white(B.shape, seed) * (B > 0)
    result = sv.denoise(noisy)
    assert result.verdict == "helped"
    assert mse(result.image, truth) < 0.6 * mse(noisy, truth)


@pytest.mark.parametrize("zoom", [2, 3])
def test_noise_that_equal_neighbours_hide_is_not_said_to_be_absent(zoom):
    noisy = np.kron(B + 50 * white(B.shape), np.ones((zoom, zoom)))
    result = sv.denoise(noisy)
    assert result.verdict == summary.figures([result])["Verdict"] == "could not tell"
    assert "no noise" not in summary.methods([result])


def faint_discs(rng):
    between, one_of = draws(rng)
    truth = 500 + between(20, 200) * families.cells(rng, 3)
    add = one_of(cases.gaussian(100), cases.filtered(100, "zero-filled"))
    return add(truth, rng)


def test_the_error_of_a_nearly_flat_image_is_not_overstated():
    true, stated, stderr = outcomes(faint_discs, range(12)).T
    assert np.median((stated / true)[np.isfinite(stderr)]) < 1.6


@pytest.mark.parametrize("seed", range(4))
def test_a_removed_pattern_is_found_in_any_part_of_a_large_image(monkeypatch, seed):
    monkeypatch.setattr(checking, "TESTED_VALUES", 64**2)
    sigma = np.kron(1.0 + np.arange(4).reshape(2, 2), np.ones((64, 64)))
    removed = sigma * white(sigma.shape, seed)
    assert not checking.lost_a_pattern(removed, 0 * sigma, sigma)
    stripes = sigma * (sigma == 1 + seed) * np.sin(1.3 * np.indices(sigma.shape).sum(axis=0))
    assert checking.lost_a_pattern(removed + stripes, 0 * sigma, sigma)


@pytest.mark.parametrize("side", [32, 48, 64, 96])
def test_the_edge_of_a_zero_filled_spectrum_is_no_pattern(side):
    removed, _ = through_k_space(white((side, side), side), "zero-filled")
    assert not checking.lost_a_pattern(removed, 0 * removed, np.ones(removed.shape))


def test_the_verdict_and_the_gain_are_for_the_subject():
    noisy = B + 50 * white(B.shape)
    result, padded = sv.denoise(noisy), sv.denoise(np.pad(B, 40) + 50 * white((208, 208)))
    assert result.verdict == "helped"
    assert padded.risk.mse < 0.7 * result.risk.mse
    assert padded.error_left == pytest.approx(result.error_left, rel=0.25)
    assert sv.denoise(GRASS + 0.01 * white(GRASS.shape), 0.01).verdict == "no evidence of gain"


@pytest.mark.parametrize("seed", range(4))
def test_flat_tissue_is_not_taken_for_the_floor_of_several_coils(seed):
    noisy = np.abs(B + (100 + 30 * seed) * complex_white(B.shape, seed))
    result = sv.denoise(noisy, mask=B > 0, magnitude=True)
    assert mse(result.image[B > 0], B[B > 0]) < 0.6 * mse(noisy[B > 0], B[B > 0])


def test_what_is_known_of_the_modality_is_used():
    magnitude = np.abs(B + 120 * complex_white(B.shape))
    assert sv.denoise(magnitude).unbiased and not sv.denoise(magnitude, magnitude=False).unbiased
    counts = np.random.default_rng(0).poisson(B / 20 + 1)
    assert isinstance(sv.estimate_noise(counts).law, sv.noise.Photon)
    assert not isinstance(sv.estimate_noise(counts, magnitude=True).law, sv.noise.Photon)


@pytest.mark.parametrize(
    ("add", "truth"),
    [(cases.photons(0.5), B), (cases.gaussian(15), B + 30), (cases.confocal(3), B)],
    ids=["counts", "offset", "confocal"],
)
def test_the_light_is_kept_unless_there_is_a_bias(add, truth):
    noisy, _ = add(truth, np.random.default_rng(13))
    result = sv.denoise(noisy)
    assert not result.unbiased
    assert result.image.mean() == pytest.approx(noisy.mean())
    assert result.image[TISSUE].mean() == pytest.approx(noisy[TISSUE].mean(), rel=0.05)
    assert result.image[B == 0].mean() == pytest.approx(
        noisy[B == 0].mean(), abs=0.05 * noisy.mean()
    )


@pytest.mark.parametrize(("coils", "magnitude"), [(8, None), (8, True), (32, True)])
@pytest.mark.parametrize("sigma", [40, 55])
def test_the_bias_of_several_coils_is_removed(coils, magnitude, sigma):
    """With many coils the tissue is too near the floor to tell it from photons, unless told."""
    result = run(cases.coils(sigma, coils), magnitude=magnitude)[0]
    assert result.unbiased
    assert result.image[TISSUE].mean() == pytest.approx(B[TISSUE].mean(), rel=0.01)


@pytest.mark.parametrize("noise", [None, 40])
def test_what_lies_outside_the_mask_has_no_effect(noise):
    noisy = B + 40 * white(B.shape)
    loud = np.where(TISSUE, noisy, np.random.default_rng(0).uniform(0, 4000, B.shape))
    result, other = (sv.denoise(image, noise, mask=TISSUE).image[TISSUE] for image in (loud, noisy))
    assert np.array_equal(result, other)
    assert mse(result, B[TISSUE]) < 0.9 * 40**2


@pytest.mark.parametrize("turns", [0.3, 1, 3])
def test_a_wrapped_phase_with_air(turns):
    phase = 2 * np.pi * turns * np.hypot(*np.indices(B.shape) - 50) / 64
    noisy = np.angle(B * np.exp(1j * phase) + 50 * complex_white(B.shape))

    def circular_error(image):
        return np.mean(np.angle(np.exp(1j * (image - phase)))[TISSUE] ** 2)

    assert circular_error(sv.denoise(noisy).image) < 1.02 * circular_error(noisy)


@pytest.mark.parametrize("shape", [(9, 9), (12, 70), (24, 24), (17, 17, 17)])
def test_a_tiny_image_that_is_all_anatomy_is_not_harmed(shape):
    small = ndimage.zoom(sv.phantoms.brain(), np.divide(shape[-2:], (98, 116)), order=1)
    truth = np.broadcast_to(small, shape)
    noisy = truth + 3 * white(shape)
    assert mse(sv.denoise(noisy).image, truth) < 1.02 * mse(noisy, truth)


def test_an_estimate_that_the_risk_refutes_gives_the_image_back():
    noisy = B + 50 * white(B.shape)
    result = sv.denoise(noisy, sv.Noise(150, [[1], [1]], uncertainty=0.01, rician=False))
    assert np.array_equal(result.image, noisy)
    assert result.verdict == "could not tell" and not result.noise.is_measured
    assert result.risk.stderr == np.inf and result.error_left == pytest.approx(1)


@pytest.mark.parametrize("denoise", [sv.denoise, sv.denoise_series, sv.denoise_cine])
def test_no_bias_is_removed_with_an_estimate_that_the_risk_refutes(denoise):
    shape = B.shape if denoise is sv.denoise else (8, *B.shape)
    noisy = np.abs(B + 50 * complex_white(shape))
    result = denoise(noisy, sv.Noise(200, [[1], [1]], uncertainty=0.01, rician=True))
    assert np.array_equal(result.image, noisy) and not result.unbiased


@pytest.mark.usefixtures("scans")
@pytest.mark.parametrize("volume", [0, 5, 11])
def test_slices_whose_anatomy_hides_the_noise(volume):
    repeats = scans.stored("asl_repeats", "repeats")[:, volume]
    for index in range(repeats.shape[-1]):
        case = cases.repeated("", repeats[..., index])
        assert case.error(sv.denoise(case.noisy).image) < 1.02 * case.error(case.noisy)


@pytest.mark.usefixtures("scans")
@pytest.mark.parametrize("volume", [2, 8])
@pytest.mark.parametrize("level", [0.2, 0.35, 0.5])
@pytest.mark.parametrize("width", [0, 2], ids=["with holes", "solid"])
def test_a_small_brain_within_a_mask_is_not_taken_for_noise(volume, level, width):
    repeats = scans.stored("asl_repeats", "repeats")[:, volume]
    for each in repeats, *np.moveaxis(repeats, -1, 0):
        smoothed = ndimage.gaussian_filter(each[0], width, axes=(0, 1))
        case = cases.repeated("", each, smoothed > level * np.quantile(smoothed, 0.95))
        result = sv.denoise(case.noisy, mask=case.mask)
        assert case.error(result.image) < NO_HARM * case.error(case.noisy)


@pytest.mark.usefixtures("scans")
@pytest.mark.parametrize("side", [16, 24, 32])
def test_a_small_crop_of_a_brain_is_not_taken_for_noise(side):
    repeats, rng = scans.stored("asl_repeats", "repeats"), np.random.default_rng(side)
    for _ in range(40):
        slices = repeats[:, rng.integers(12), 8:44, 10:50, rng.integers(8)]
        crops = families.crop(np.moveaxis(slices, 0, -1), side, rng)
        case = cases.repeated("", np.moveaxis(crops, -1, 0))
        assert case.error(sv.denoise(case.noisy).image) < NO_HARM * case.error(case.noisy)


@pytest.mark.usefixtures("scans")
@pytest.mark.parametrize("level", [0.25, 0.35, 0.4, 0.45])
@pytest.mark.parametrize("margin", [8, 64])
def test_a_fit_that_fails_within_a_mask_leads_to_no_other_guess(level, margin):
    volumes = scans.stored("epi_pair", "repeats"), scans.stored("dwi_repeats", "series")[::4]
    for each in (slices for volume in volumes for slices in np.moveaxis(volume, -1, 0)[:8]):
        smoothed = ndimage.gaussian_filter(each[0], 2)
        mask = smoothed > level * np.quantile(smoothed, 0.95)
        mask[:, mask.shape[1] // 2 + margin :] = False
        case = cases.repeated("", each, mask)
        result = sv.denoise(case.noisy, mask=mask)
        assert case.error(result.image) < NO_HARM * case.error(case.noisy)


@pytest.mark.usefixtures("scans")
@pytest.mark.parametrize("volume", [0, 4, 9])
@pytest.mark.parametrize("kept", [0.3, 0.5])
def test_a_brain_too_small_for_any_patch_is_not_taken_for_white_noise(volume, kept):
    repeats = scans.stored("asl_repeats", "repeats")[:, volume]
    for each in np.moveaxis(transform.downscale_local_mean(repeats, (1, 2, 2, 1)), -1, 0):
        smoothed = ndimage.gaussian_filter(each.mean(axis=0), 1.5)
        case = cases.repeated("", each, smoothed > np.quantile(smoothed, 1 - kept))
        result = sv.denoise(case.noisy, mask=case.mask)
        assert case.error(result.image) < NO_HARM * case.error(case.noisy)


@pytest.mark.usefixtures("scans")
@pytest.mark.parametrize("index", range(8))
def test_a_brain_beside_quiet_air_is_not_taken_for_photon_noise(index):
    case = cases.repeated("", scans.stored("epi_pair", "repeats")[..., index])
    assert case.error(sv.denoise(case.noisy).image) < NO_HARM * case.error(case.noisy)


@pytest.mark.usefixtures("scans")
def test_real_photon_noise():
    case = cases.repeated("", scans.stored("tirf_repeats", "repeats"))
    result = sv.denoise(case.noisy)
    assert type(result.noise.law) is sv.noise.Photon
    assert case.error(result.image) < 0.14 * case.error(case.noisy)


@pytest.mark.parametrize("contrast", [20, -20], ids=["on a dark field", "on a bright field"])
@pytest.mark.parametrize("side", [48, 64, 96, 160])
def test_the_error_of_a_subject_is_stated_however_much_background_surrounds_it(side, contrast):
    disc = (1 - np.tanh(np.hypot(*(np.indices((side, side)) - side / 2)) - 8)) / 2
    truth, subject = 40 + contrast * disc, disc > 0.1
    results = [sv.denoise(truth + white(truth.shape, seed)) for seed in range(10)]
    true = np.array([mse(each.image[subject], truth[subject]) for each in results])
    stated, stderr = np.transpose([(each.error_left, each.error_left_stderr) for each in results])
    assert 0.5 < np.median(stated / true) < 2
    assert np.mean(np.abs(stated - true) < 2 * stderr) >= 0.85


def test_hot_pixels_are_no_subject():
    hot = 30.0 * (np.random.default_rng(0).random((256, 256)) < 0.003)
    assert sv.denoise(hot + white(hot.shape)).error_left < 0.1


@pytest.mark.parametrize("seed", range(6))
def test_saturated_cells_in_a_series_are_not_taken_for_a_magnitude(seed):
    rng = np.random.default_rng(seed)
    photons = 400 * families.cells(rng, 20, 96) + 8
    frames = np.minimum(rng.poisson(photons, (108, *photons.shape)), 255.0)
    series, truth = frames[:8], frames[8:].mean(axis=0)
    result = sv.denoise_series(series)
    assert not result.unbiased and mse(result.image, truth) < 0.5 * mse(series, truth)
