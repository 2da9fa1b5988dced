"""The commands from end to end, on small files whose truth is known."""

import os
import re
import signal
import subprocess
import sys
import types
import warnings
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import skimage.data
import tifffile

import svsure_lib as sv
from benchmarks import families
from svsure_lib import cli
from svsure_lib.cli import denoising
from svsure_lib.reading import read_scan
from tests.reading.dicom_factory import write_series

ROWS, COLUMNS = np.mgrid[:28, :32]
SIGMA = 5.0
CHILD = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
AFFINE = np.array([[0, -0.8, 0, 9], [0.5, 0, 0, -4], [0, 0, 3, 7], [0, 0, 0, 1]])


def disc(radius=8.0):
    return 200 + 100 / (1 + np.exp(2 * (np.hypot(ROWS - 14, COLUMNS - 15) - radius)))


def beating(phases):
    return np.stack([disc(8 + 2 * np.sin(2 * np.pi * phase)) for phase in phases])


TRUTH, CYCLE = disc(), beating(np.arange(8) / 8)
WIDE = np.pad(TRUTH, 16, "edge")  # with enough background to measure σ well


def noisy(truth=TRUTH, seed=0):
    return truth + SIGMA * np.random.default_rng(seed).standard_normal(truth.shape)


def error_left(image, truth=TRUTH):
    assert image.shape == truth.shape
    return np.mean(np.abs(image - truth) ** 2) / SIGMA**2


def error_in_disc(image):
    return error_left(image[WIDE > 210], WIDE[WIDE > 210])


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", noisy())


@pytest.fixture
def run(capsys):
    """Run a command that must succeed, and return what it printed."""

    def call(line, *more):
        code, printed = cli.main([*line.split(), *map(str, more)]), capsys.readouterr()
        assert code == 0, printed.err
        return printed

    return call


@pytest.fixture
def refused(capsys):
    """Check that a command fails in one line that names the cause, and changes no file."""

    def call(line, cause, code=1):
        before = contents()
        assert cli.main(line.split()) == code
        printed = capsys.readouterr()
        message = printed.err.split("\r")[-1]  # after any progress bar, which clears itself
        assert re.fullmatch(f"svsure: .*{cause}.*\n", message)
        assert not printed.out
        assert contents() == before

    return call


@pytest.fixture
def calls(monkeypatch):
    """Record the arguments of each denoising, and skip its work by passing no noise."""
    recorded = []
    for name in ("denoise", "denoise_series", "denoise_cine"):

        def record(image, noise, real=getattr(denoising, name), **options):  # noqa: B008
            recorded.append({"noise": noise, **options})
            return real(image, 0)

        monkeypatch.setattr(denoising, name, record)
    return recorded


def test_help_and_version_import_nothing_heavy():
    for flag, expected in ("--help", "reproduce"), ("--version", f"svsure {sv.__version__}"):
        command = [sys.executable, "-X", "importtime", "-m", "svsure_lib", flag]
        done = subprocess.run(command, capture_output=True, text=True, check=True, env=CHILD)
        assert expected in done.stdout
        assert "numpy" not in done.stderr


@pytest.mark.parametrize("held", [True, False])
def test_reproduce_exits_with_whether_the_claims_held(monkeypatch, held):
    seen, module = [], types.ModuleType("reproduce")
    module.reproduce = lambda *arguments: seen.append(arguments) or held
    monkeypatch.setitem(sys.modules, "svsure_lib.sweeps.reproduce", module)
    assert cli.main(["reproduce", "-o", "d", "--jobs", "2", "--overwrite"]) == (0 if held else 1)
    assert seen == [(Path("d"), 2, True, None)]


def test_blind_run_equals_the_library_and_its_summary_is_true(run):
    np.save("in.npy", noisy(WIDE))
    printed = run("denoise in.npy -o out.npy --save-noise sigma.tif --save-std std.npy").out
    assert printed.startswith("Verdict: helped\n")
    result = sv.denoise(noisy(WIDE))
    np.testing.assert_allclose(np.load("out.npy"), result.image)
    np.testing.assert_allclose(np.load("std.npy"), result.std)
    assert np.median(tifffile.imread("sigma.tif")) == pytest.approx(SIGMA, rel=0.15)
    share, stderr = map(float, re.search(r"(\S+)% ± (\S+)%", printed).groups())
    assert abs(share - 100 * error_in_disc(np.load("out.npy"))) < 3 * stderr


def test_scaled_big_endian_series_keeps_its_geometry_and_is_not_rounded(run):
    truth = np.stack([TRUTH, 0 * TRUTH, TRUTH[::-1]], -1)[:, :, None]
    stored = np.round((noisy(truth) - 100) / 2)
    stored[..., 1] = 7
    image = nib.Nifti1Image(stored.astype(">i2"), AFFINE, nib.Nifti1Header(endianness=">"))
    image.set_data_dtype(">i2")
    image.set_qform(AFFINE + np.outer([1, 2, 3, 0], [0, 0, 0, 1]), "scanner")
    image.header["pixdim"][4] = 1500
    image.header.set_xyzt_units("mm", "msec")
    image.header.set_slope_inter(2, 100)
    image.to_filename("in.nii")
    run("denoise in.nii -o out.nii.gz --save-noise sigma.nii --save-std std.nii")
    given, out = nib.load("in.nii"), nib.load("out.nii.gz")
    assert (given.header.endianness, given.dataobj.slope) == (">", 2)
    for field in ("dim", "pixdim", "xyzt_units", "qform_code", "sform_code"):
        np.testing.assert_array_equal(out.header[field], given.header[field])
    np.testing.assert_array_equal(out.get_qform(), given.get_qform())
    np.testing.assert_array_equal(out.get_sform(), given.get_sform())
    values = out.get_fdata()
    assert error_left(values[..., ::2], truth[..., ::2]) < 0.5
    assert np.mean(values[..., 0] % 1 != 0) > 0.9
    assert (values[..., 1] == 114).all()
    assert nib.load("sigma.nii").shape == nib.load("std.nii").shape == truth.shape
    np.testing.assert_array_equal(nib.load("std.nii").get_sform(), given.get_sform())


def test_a_tiny_image_gets_no_verdict(run):
    np.save("in.npy", noisy()[:3, :3])
    assert run("denoise in.npy -o out.npy").out.startswith("Verdict: could not tell")


def test_huge_single_precision_values(run):
    np.save("in.npy", (1e20 * noisy()).astype("f4"))
    run("denoise in.npy -o out.npy --report r.html")
    assert error_left(np.load("out.npy").astype(float) / 1e20) < 0.5


def test_complex_image(run, refused):
    np.save("in.npy", noisy() + 1j * noisy(seed=1))
    refused("denoise in.npy -o out.npy --unbias", "not a magnitude")
    run("denoise in.npy -o out.npy --save-noise sigma.npy")
    assert error_left(np.load("out.npy"), TRUTH * (1 + 1j)) < 1
    assert np.load("sigma.npy").dtype.kind == "f"


def test_complex_cine(run):
    np.save("in.npy", noisy(CYCLE) + 1j * noisy(CYCLE, seed=1))
    run("cine in.npy -o out.npy --save-std std.npy --report r.html")
    assert error_left(np.load("out.npy"), CYCLE * (1 + 1j)) < 1


def test_mostly_zero_image_with_a_nan(run):
    image = np.pad(noisy(), 20)
    image[30, 30] = np.nan
    np.save("in.npy", image)
    run("denoise in.npy -o out.npy")
    out = np.load("out.npy")
    np.testing.assert_array_equal(np.isnan(out), np.isnan(image))
    assert not out[image == 0].any()
    assert np.nanmean((out[20:-20, 20:-20] - TRUTH) ** 2) < 0.5 * SIGMA**2


@pytest.mark.parametrize("command", ["denoise", "cine"])
@pytest.mark.parametrize("value", [0, 3.5, np.nan])
@pytest.mark.parametrize("option", ["", "--sigma 2", "--repeats in.npy"])
def test_blank_scan_comes_back_unchanged(run, command, value, option):
    np.save("in.npy", np.full((6, 8, 9), value))
    assert "Unchanged" in run(f"{command} in.npy -o out.npy {option}").out
    np.testing.assert_array_equal(np.load("out.npy"), np.load("in.npy"))


def test_mask_and_sigma_map_apply_to_each_volume(run):
    series = noisy(np.stack([TRUTH, TRUTH])[:, None])
    mask = np.zeros(series.shape, bool)
    mask[0, :, :, :20] = True
    for name, values in {"in": series, "mask": mask, "sigma": np.full_like(TRUTH, SIGMA)}.items():
        np.save(name, values)
    run("denoise in.npy -o out.npy --mask mask.npy --sigma sigma.npy")
    out = np.load("out.npy")
    np.testing.assert_array_equal(out[~mask], series[~mask])
    assert error_left(out[0, 0, :, :20], TRUTH[:, :20]) < 0.5


def test_voxel_size_is_passed_on(run, calls):
    nib.Nifti1Image(noisy(np.dstack([TRUTH] * 3)), AFFINE).to_filename("in.nii")
    run("denoise in.nii -o out.nii")
    assert calls[0]["spacing"] == pytest.approx((0.5, 0.8, 3))


def test_a_given_sigma_gives_the_same_image_however_it_is_given(run):
    truth = np.pad(TRUTH, 24, "edge")
    np.save("in.npy", truth + sv.Noise(SIGMA, [[1, 0.45], [1, 0.45]]).sample(truth.shape))
    run("denoise in.npy -o out.npy --sigma 5")
    for noise in (SIGMA, sv.Noise(SIGMA)):
        np.testing.assert_array_equal(
            sv.denoise(np.load("in.npy"), noise).image, np.load("out.npy")
        )
    with pytest.warns(sv.NoiseWarning, match="correlated"):
        as_white = sv.denoise(np.load("in.npy"), sv.Noise(SIGMA, [[1], [1]])).image
    assert error_left(np.load("out.npy"), truth) < 0.8 * error_left(as_white, truth)


@pytest.mark.parametrize("has_air", [False, True])
def test_hidden_noise_is_reported_as_unknown_with_what_would_help(run, has_air):
    """The grass is left unchanged, and the quiet air gives a level that is safe to remove."""
    rough = families.rough_tissue(np.random.default_rng(1))[0]
    np.save("in.npy", rough if has_air else skimage.data.grass()[:128, :128])
    printed = run("denoise in.npy -o out.npy --report r.html --save-std std.npy")
    assert ("Unchanged" not in printed.out) == has_air
    assert "std.npy: understates the error" in printed.err
    for text in (printed.out, Path("r.html").read_text(encoding="utf-8")):
        assert "not measured" in text and "unknown" in text and "repeat" in text
        assert not re.search(r"\binf\b|\bnan\b|% ±", re.sub(r"base64,[^\"]*", "", text))


@pytest.mark.parametrize(
    "repeats", ["1.npy 2.npy", "in.npy 1.npy 2.npy 1.npy", "all.npy", "others.tif", "all.nii"]
)
def test_each_repeat_counts_once(run, calls, repeats):
    stack = np.stack([noisy(seed=seed) for seed in range(3)])
    for name, values in {"1": stack[1], "2": stack[2], "all": stack.astype("f4")}.items():
        np.save(name, values)
    tifffile.imwrite("others.tif", stack[1:], photometric="minisblack")
    nib.Nifti1Image(np.moveaxis(stack, 0, -1), AFFINE).to_filename("all.nii")
    run(f"denoise in.npy -o out.npy --repeats {repeats}")
    noise = calls[0]["noise"]
    assert np.median(noise.sigma) == pytest.approx(SIGMA, rel=0.1)
    assert noise.uncertainty == pytest.approx(sv.measure_noise(stack).uncertainty, rel=0.1)


def test_repeats_of_a_series_are_matched_by_volume_or_are_its_own_volumes(run, calls):
    levels = np.array([1, 3]).reshape(2, 1, 1, 1)
    np.save("a.npy", levels * noisy(CYCLE[:2, None]))
    np.save("b.npy", levels * noisy(CYCLE[:2, None], seed=1))
    np.save("c.npy", noisy(np.stack([TRUTH] * 3)[:, None]))
    run("denoise a.npy -o matched.npy --repeats b.npy")
    run("denoise c.npy -o own.npy --repeats c.npy")
    sigmas = [np.median(sigma) for call in calls for sigma in call["noise"].sigma]
    assert sigmas == pytest.approx([5, 15, 5, 5, 5], rel=0.1)


def magnitudes(*snrs):
    brain = sv.phantoms.brain()
    truth = SIGMA * np.multiply.outer(snrs, brain / np.median(brain[brain > 0]))[:, None]
    return truth, np.hypot(noisy(truth), noisy(0 * truth, seed=1))


@pytest.mark.parametrize(
    ("snrs", "option", "unbias"),
    [
        ((40, 5, 5), "", True),
        ((40, 40, 5), "", False),
        ((40, 5, 5), "--sigma 5", True),
        ((40, 5, 5), "--no-unbias", False),
        ((40, 40, 5), "--unbias", True),
    ],
)
def test_one_rician_decision_serves_all_channels(run, snrs, option, unbias):
    truth, channels = (each[:, 0] for each in magnitudes(*snrs))
    tifffile.imwrite("in.tif", channels.astype("f4"), imagej=True, metadata={"axes": "CYX"})
    run(f"denoise in.tif -o out.npy {option}")
    floors = np.mean(np.load("out.npy"), (1, 2), where=truth == 0) / SIGMA
    assert (floors < 0.6).all() if unbias else floors == pytest.approx([1.25] * 3, rel=0.1)


def test_a_microscopes_tiff_is_unbiased_only_on_request(run):
    truth, image = (each[0, 0] for each in magnitudes(5))
    tifffile.imwrite("in.ome.tif", image)
    assert "Rician bias: not removed" in run("denoise in.ome.tif -o kept.tif").out
    assert "Rician bias: removed" in run("denoise in.ome.tif -o out.tif --unbias").out
    kept, removed = (tifffile.imread(name)[truth == 0].mean() for name in ("kept.tif", "out.tif"))
    assert kept == pytest.approx(1.25 * SIGMA, rel=0.1) and removed < 0.5 * kept


@pytest.mark.parametrize(
    ("snrs", "option", "is_removed"),
    [((40, 5, 5), "", True), ((30, 30, 30), "", False), ((40, 5, 5), "--no-unbias", False)],
)
def test_a_bias_in_the_dimmer_volumes_is_removed_from_the_whole_series(
    run, snrs, option, is_removed
):
    truth, series = magnitudes(*snrs)
    np.save("in.npy", series)
    run(f"denoise in.npy -o out.npy {option}")
    floors = np.mean(np.load("out.npy"), (1, 2, 3), where=truth == 0) / SIGMA
    assert (floors < 0.6).all() if is_removed else floors == pytest.approx([1.25] * 3, rel=0.1)


def test_each_channel_is_a_series_of_its_own(run):
    truth = np.stack([np.stack([TRUTH] * 8), np.stack([TRUTH[::-1]] * 8)], axis=1)
    series = (noisy(truth) * [[[1]], [[10]]]).astype("f4")
    tifffile.imwrite("in.tif", series, imagej=True, metadata={"axes": "TCYX"})
    run("denoise in.tif -o out.tif --save-noise sigma.tif --report report.html")
    expected = sv.denoise_series(series[:, 1]).image
    np.testing.assert_allclose(tifffile.imread("out.tif")[:, 1], expected, rtol=1e-5)
    sigmas = np.median(tifffile.imread("sigma.tif"), (0, 2, 3))
    assert sigmas == pytest.approx([SIGMA, 10 * SIGMA], rel=0.05)
    assert "16 volumes were jointly denoised" in Path("report.html").read_text(encoding="utf-8")


def test_rician_floor_is_removed(run):
    truth, image = magnitudes(5)
    np.save("in.npy", image)
    assert "Rician bias: removed" in run("denoise in.npy -o out.npy").out
    assert np.load("out.npy")[truth == 0].mean() < 0.5 * image[truth == 0].mean()


def test_shuffled_dicom_cine_of_two_slices(run):
    triggers = np.array([10, 70, 150, 260, 380, 520, 640, 730])
    truth = np.stack([beating(triggers / 800), np.zeros(CYCLE.shape)], 1)
    pixels = np.where(truth, noisy(truth), 0).round().astype("u2")
    write_series(Path("heart"), pixels, trigger_times=triggers.tolist(), NominalInterval=800)
    run("cine heart -o out.npy --save-noise sigma.npy --save-std std.npy --report r.html")
    out, sigma = np.load("out.npy"), np.load("sigma.npy")
    assert error_left(out[:, 0], truth[:, 0]) < 0.5
    assert not out[:, 1].any()
    assert np.median(sigma, axis=(1, 2)) == pytest.approx([SIGMA, 0], rel=0.2)
    std = np.load("std.npy")
    assert std.shape == sigma.shape and not std[1].any()
    assert 0.4 < np.mean(std[0] ** 2) / SIGMA**2 / error_left(out[:, 0], truth[:, 0]) < 2.5
    assert not any(b"Lovelace" in Path(name).read_bytes() for name in ("out.npy", "r.html"))


def test_cine_gets_its_times_and_period(run, calls, refused):
    triggers = [10, 70, 150, 260, 380, 520, 640, 730]
    write_series(Path("heart"), noisy(CYCLE).astype("u2"), trigger_times=triggers, HeartRate=75)
    np.save("open.npy", noisy(CYCLE))
    np.save("closed.npy", noisy(CYCLE)[[*range(8), 0]])
    for line in ("heart", "heart --period 0.9", "open.npy --period 2", "closed.npy --period 2"):
        run(f"cine {line} -o out.npy --overwrite")
    assert [call["period"] for call in calls] == [0.8, 0.9, 2, 2]
    expected = [np.divide(triggers, 1000)] * 2 + [np.arange(8) / 4, np.arange(9) / 4]
    for call, times in zip(calls, expected, strict=True):
        np.testing.assert_allclose(call["times"], times)
    refused("cine heart -o other.npy --period 800", "in seconds")


def test_nifti_cine_keeps_its_geometry_and_timing(run):
    truth = np.stack([CYCLE, CYCLE[::-1] + 50]).transpose(2, 3, 0, 1)
    image = nib.Nifti1Image(noisy(truth), AFFINE)
    image.header["pixdim"][4], image.header["toffset"] = 0.04, 0.01
    image.header.set_xyzt_units("mm", "sec")
    image.to_filename("in.nii")
    nib.Nifti1Image(np.ones(truth.shape[:3]), AFFINE).to_filename("mask.nii")
    run("cine in.nii -o out.nii --mask mask.nii --sigma 5")
    out = nib.load("out.nii")
    assert error_left(out.get_fdata(), truth) < 0.5
    for field in ("pixdim", "toffset", "xyzt_units", "srow_x", "srow_y", "srow_z"):
        np.testing.assert_array_equal(out.header[field], image.header[field])


def test_repeat_of_a_nifti_cine_whose_third_axis_is_time(run, calls):
    for seed in range(2):
        nib.Nifti1Image(np.moveaxis(noisy(CYCLE, seed), 0, -1), AFFINE).to_filename(f"{seed}.nii")
    run("cine 0.nii -o out.nii --repeats 1.nii --save-noise sigma.nii")
    assert np.median(calls[0]["noise"].sigma) == pytest.approx(SIGMA, rel=0.1)
    assert nib.load("sigma.nii").shape == TRUTH.shape


def test_real_pair(scans, run, calls):
    first, second = sorted((scans / "phantom_pair").iterdir())
    run("denoise -o out.nii", first, "--repeats", first, second)
    difference = np.subtract(*(read_scan(path).data for path in (first, second)))
    centre = np.s_[113:143, 113:143]
    expected = difference[centre].std() / np.sqrt(2)
    assert calls[0]["noise"].sigma[centre].mean() == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("denoise absent.nii -o out.npy", "no such file"),
        ("denoise cut.npy -o out.npy", "truncated"),
        ("denoise huge.nii -o out.npy", "above the limit"),
        ("denoise in.npy -o in.npy --overwrite", "is the input"),
        ("denoise in.npy -o out.npy --mask zero.npy --save-noise zero.npy --overwrite", "input"),
        ("denoise in.npy -o zero.npy", "already exists"),
        ("denoise in.npy -o out.png", "must end in"),
        ("denoise in.npy -o out.npy --report r.pdf", "must end in .html"),
        ("denoise in.npy -o out.npy --report absent/r.html", "does not exist"),
        ("denoise in.npy -o out.npy --save-noise ./out.npy", "two outputs"),
        ("denoise in.npy -o out.npy --save-noise s.npy --save-std ./s.npy", "two outputs"),
        ("denoise in.npy -o out.npy --save-std in.npy --overwrite", "is the input"),
        ("denoise in.npy -o out.npy --save-std zero.npy", "already exists"),
        ("denoise in.npy -o out.npy --save-std std.png", "must end in"),
        ("denoise in.npy -o out.npy --sigma turned.npy", r"shape \(32, 28\).*needs \(28, 32\)"),
        ("denoise in.npy -o out.npy --sigma row.npy", "shape"),
        ("denoise in.npy -o out.npy --sigma zero.npy", "all zero"),
        ("denoise in.npy -o out.npy --mask zero.npy", "selects no pixel"),
        ("denoise in.npy -o out.npy --repeats in.npy", "no other acquisition"),
        ("denoise in.npy -o out.npy --repeats turned.npy", "shape"),
        ("cine in.npy -o out.npy", "no time dimension"),
        ("cine cycle.npy -o out.npy --repeats in.npy", "as many frames"),
        ("cine cycle.npy -o out.npy --repeats cycle.npy", "no other acquisition"),
    ],
)
def test_mistakes_are_refused_before_any_denoising(refused, calls, line, cause):
    arrays = {"zero": 0 * TRUTH, "turned": TRUTH.T, "row": TRUTH[0], "cycle": noisy(CYCLE)}
    for name, values in arrays.items():
        np.save(name, values)
    Path("cut.npy").write_bytes(Path("in.npy").read_bytes()[:999])
    header = nib.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    Path("huge.nii").write_bytes(header.binaryblock + bytes(99))
    refused(line, cause)
    assert not calls


@pytest.mark.parametrize(
    ("command", "values", "option", "cause"),
    [
        ("denoise", noisy(), "--sigma 25", "variance"),
        ("denoise", noisy(), "--sigma variance.npy", "variance"),
        ("cine", CYCLE[:3], "", "6 to 2000 frames.*not 3"),
        ("cine", noisy(CYCLE), "--sigma 25", "variance"),
    ],
)
def test_a_refusal_by_the_library_names_the_file(refused, command, values, option, cause):
    np.save("in.npy", values)
    np.save("variance.npy", 0 * TRUTH + 25)
    refused(f"{command} in.npy -o out.npy {option}", rf"in\.npy: .*{cause}")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "required"),
        ("denoise in.npy", "required"),
        ("denoise in.npy -o out.npy --sigma -1", "positive"),
        ("denoise in.npy -o out.npy --sigma nan", "positive"),
        ("denoise in.npy -o out.npy --sigma 1 --repeats in.npy", "not allowed"),
        ("cine in.npy -o out.npy --period 0", "positive"),
        ("reproduce -o d --jobs 0", "at least 1"),
    ],
)
def test_bad_arguments(refused, line, cause):
    refused(line, cause, code=2)


def test_sigma_that_only_the_risk_shows_to_be_too_large(refused):
    refused("denoise in.npy -o out.npy --sigma 10", "risk is negative.*variance")


def test_small_sigma_and_library_warnings_take_one_line_each(run, monkeypatch):
    def warn_twice(image, **options):
        for _ in range(2):
            warnings.warn("did not\nconverge", sv.ConvergenceWarning, stacklevel=1)
        return sv.denoise(image, **options)

    monkeypatch.setattr(denoising, "denoise", warn_twice)
    first, second = run("denoise in.npy -o out.npy --sigma 0.5").err.splitlines()
    assert first == "svsure: warning: did not converge"
    assert re.match("svsure: warning: sigma is far below.*variance", second)


def test_slightly_negative_risk_is_explained(run):
    np.save("in.npy", noisy(0 * TRUTH))
    assert "risk is negative, but within" in run("denoise in.npy -o out.npy --sigma 5.1").out


SIGNAL_WHILE_WRITING = """
import signal, sys, numpy
from svsure_lib import cli
def save(path, values):
    path.write_bytes(b"half a file")
    signal.raise_signal(int(sys.argv[1]))
numpy.save = save
sys.exit(cli.main("denoise blank.npy -o in.npy --overwrite".split()))
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_run_leaves_the_old_output_and_nothing_else(number):
    np.save("blank.npy", 0 * TRUTH)
    before, command = contents(), [sys.executable, "-c", SIGNAL_WHILE_WRITING, str(int(number))]
    done = subprocess.run(command, capture_output=True, text=True, env=CHILD)
    assert done.returncode == 128 + number
    assert re.fullmatch("svsure: stopped: .*\n", done.stderr)
    assert contents() == before
