"""The report shows this very run, stands alone, and says nothing about the patient."""

import base64
import html
import io
import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from PIL import Image
from scipy import ndimage

import svsure_lib as sv
from svsure_lib import cli, report
from svsure_lib.report import summary
from tests.reading.dicom_factory import write_image

SIGMA = 5.0
RADIUS = np.hypot(*np.mgrid[-14:14, -15:17])
CYCLE = 200 + 100 / (1 + np.exp(2 * (RADIUS - 8 - 2 * np.sin(np.pi * np.c_[:8][..., None] / 4))))
TRUTH = CYCLE[0]


def noisy(truth=TRUTH, seed=0):
    return truth + SIGMA * np.random.default_rng(seed).standard_normal(truth.shape)


@pytest.fixture(scope="module")
def result():
    return sv.denoise(noisy(), SIGMA)


@pytest.fixture(scope="module")
def cine():
    return sv.denoise_cine(noisy(CYCLE), sv.Noise(SIGMA, uncertainty=0.1))


def pictures(page):
    """Before, after, residual, σ and the error's standard deviation, as RGB."""
    encoded = re.findall(r'data:image/png;base64,([^"]+)', page)
    return [np.array(Image.open(io.BytesIO(base64.b64decode(e))))[..., :3] for e in encoded]


def methods(page):
    return html.unescape(re.search('<p class="methods">(.*)</p>', page)[1])


def showing(result, image):
    sigma = np.full(image.shape, SIGMA)
    return replace(result, image=image, noise=sv.Noise(sigma), std=sigma / 2)


def test_pictures_are_of_this_run_and_share_one_grey_scale(result):
    before, after, residual, _, std = pictures(report.render(result, noisy()))
    line = np.polyfit(noisy().ravel(), before[..., 0].ravel(), 1)
    assert np.abs(np.polyval(line, result.image) - after[..., 0]).mean() < 1
    redness = residual[..., 0].astype(int) - residual[..., 2]
    assert np.corrcoef(redness.ravel(), (noisy() - result.image).ravel())[0, 1] > 0.9
    assert np.corrcoef(std.sum(axis=-1).ravel(), result.std.ravel())[0, 1] > 0.9


def lesion_table(page):
    return list(map(int, re.findall(r'<td style="background[^>]*>(-?\d+)%', page)))


def test_a_large_image_gets_one_run_of_lesions_on_a_crop_of_its_tissue(result):
    image, seen = np.pad(noisy(np.full((200, 200), 99.0)), [(300, 0), (0, 100)]), []

    def average(values, noise):
        seen.append(values)
        assert np.array_equal(noise.sigma, np.full(values.shape, SIGMA))
        return ndimage.uniform_filter(values, 3, mode="wrap")

    page = report.render(showing(result, image), image, denoiser=average)
    assert lesion_table(page) == [11] * 3 + [60] * 3 + [75] * 3  # (1/3)², (7/9)² and (13/15)²
    assert [values.shape for values in seen] == [(112, 112)] * 2
    assert (seen[0] > 50).all()


def test_by_default_the_lesions_test_the_pipeline():
    image = noisy(np.full((96, 96), 200.0))
    kept = lesion_table(report.render(sv.denoise(image, SIGMA), image))
    assert kept[0] < 30 < 60 < kept[-1] < 110


def test_volumes_that_are_denoised_together_are_tested_together(result):
    images = [np.full((90, 90), level) for level in (0.0, 99, 50)]
    results = [showing(result, image) for image in images]

    def along_the_series(values, noise):
        assert values.shape == noise.sigma.shape == (3, 90, 90)
        return np.broadcast_to(values.mean(axis=0) / 2, values.shape)

    page = report.render(results, images, denoiser=along_the_series, joint=True)
    # Half the projection on a constant: of (1, 1, 1) twice, of (1, -1, 1), and of (0, 1, 0).
    assert lesion_table(page) == [50] * 6 + [round(50 / 9)] * 3 + [round(50 / 3)] * 3
    with pytest.raises(ValueError, match="needs the denoiser"):
        report.render(results, images, joint=True)


def test_a_series_is_tested_as_one_and_loses_most_of_a_brief_change():
    series = xr.DataArray(noisy(np.full((24, 64, 64), 200.0)), dims=("t", "y", "x"))
    page = report.render(sv.denoise_series(series, SIGMA), series)
    assert "24 volumes were jointly" in methods(page) and summary.TESTING in page
    _, constant, varying, once = np.reshape(lesion_table(page), (4, 3))
    assert constant[1] > 80 and varying[2] > 80 and once[0] < 20


def test_lesions_can_be_added_to_coarsely_rounded_values():
    frames = np.round(noisy(np.full((12, 48, 48), 200.0)) / (1.5 * SIGMA))
    kept = lesion_table(report.render(sv.denoise_cine(frames), frames))
    assert len(kept) == 12 and kept[5] > 60


def test_a_denoiser_that_did_nothing_is_not_said_to_keep_lesions(result):
    page = report.render(result, noisy(), denoiser=lambda y, _: y)
    assert "left this part of the scan unchanged" in page and not lesion_table(page)


def test_a_failed_lesion_test_leaves_the_rest(cine):
    def refusing(values, noise):
        raise ValueError("<too small>")

    page = report.render(cine, noisy(CYCLE), denoiser=refusing)
    assert "could not be made: &lt;too small&gt;" in page
    assert len(pictures(page)) == 5


@pytest.mark.parametrize(
    ("left", "stderr", "verdict", "reason"),
    [
        (0.3, 0.05, "helped", "30% ± 5% of the input"),
        (0.9, 0.1, "no evidence of gain", "not clearly below 100%"),
        (0.9, np.inf, "could not tell", "is unknown"),
    ],
)
def test_summary_and_page_open_with_the_verdict(result, left, stderr, verdict, reason):
    result = replace(result, error_left=left, error_left_stderr=stderr)
    assert next(iter(summary.figures([result]).items())) == ("Verdict", verdict)
    page = report.render(result, noisy(), denoiser=lambda y, _: y)
    opening = page.split("<main>")[1].split("</p>")[0]
    assert f"Verdict: {verdict}" in opening and reason in opening


def test_the_figures_are_the_subjects_and_agree_with_the_map():
    truth = sv.phantoms.brain()
    head = truth > 400
    sigma = np.where(ndimage.binary_dilation(head, iterations=2), 60.0, 30.0)
    result = sv.denoise(truth + sv.Noise(sigma).sample(truth.shape), sigma)
    figures = summary.figures([result])
    assert np.median(sigma) == 30 and figures["Noise σ"] == "60"
    stated = float(figures[summary.ERROR_LEFT].split("%")[0]) / 100
    assert stated == pytest.approx(np.mean(result.std[head] ** 2) / 60**2, rel=0.05)
    assert stated == pytest.approx(np.mean((result.image - truth)[head] ** 2) / 60**2, rel=0.25)


def test_an_unknown_error_has_no_map(result):
    page = report.render(replace(result, risk=replace(result.risk, stderr=np.inf)), noisy())
    assert len(pictures(page)) == 4 and not lesion_table(page)


def test_nifti_volume_shows_its_middle_slice_upright_and_in_proportion(result):
    volume = np.zeros((10, 8, 3))
    volume[9, 7, 1] = volume[0, 0, 0] = volume[0, 0, 2] = 1
    page = report.render(showing(result, volume / 2), volume, spacing=(1, 2.5, 4), x_first=True)
    assert np.argwhere(pictures(page)[0][..., 0]).tolist() == [[0, 9]]
    assert "slice 2 of 3" in page
    assert "aspect-ratio: 0.5;" in page


@pytest.mark.filterwarnings("error")
def test_complex_and_missing_values(result):
    before = 1j * noisy()
    before[3, 4], before[5, 6] = np.nan, np.inf
    page = report.render(showing(result, 1j * result.image), before)
    shown = pictures(page)[0]
    assert np.argwhere(shown[..., 0] != shown[..., 2]).tolist() == [[3, 4], [5, 6]]
    assert shown[14, 15, 0] > 200 > 50 > shown[0, 0, 0]
    assert "magnitudes" in page


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, 1e20, np.nan])
def test_blank_image(value):
    blank = np.full((8, 9), value)
    assert "left the data unchanged" in methods(report.render(sv.denoise(blank), blank))


def test_series_has_a_row_for_each_volume_and_shows_one_that_changed(result):
    labelled = xr.DataArray(noisy(), dims=("y", "x"))
    page = report.render([result, sv.denoise(0 * TRUTH)], [labelled, 0 * TRUTH])
    assert re.findall(r"<th>(\d+)</th>", page) == ["1", "2"]
    assert "volume 1 of 2" in page
    assert "Each of 2 volumes, except 1 left unchanged," in methods(page)
    with pytest.raises(ValueError, match="same shape"):
        report.render(result, TRUTH.T)


def test_methods_follow_the_run(result, cine):
    known = replace(result, error_left=0.2, error_left_stderr=0.04)
    text = summary.methods([known])
    assert all(fact in text for fact in ("given", "was 5,", "20% ± 4%", "Stein, 1981"))
    assert "mask" not in text
    rician = replace(known, noise=replace(known.noise, rician=True))
    assert "left in, so the error is against the expected magnitude" in summary.methods([rician])
    assert "expected magnitude" not in summary.methods([replace(rician, unbiased=True)])
    assert "estimated from the data" in summary.methods([cine])
    assert f"decomposition ({cine.settings['rank']})" in summary.methods([cine])
    assert "a periodic kernel" in summary.methods([cine])
    assert "non-periodic" in summary.methods([replace(cine, period=None)])


def test_negative_risk_is_explained(result):
    negative = replace(result, risk=sv.Risk(-1, 1, 0, 25))
    assert f'class="caveat">{negative.risk.caveat}' in report.render(negative, noisy())


def test_page_names_the_file_safely_and_never_the_patient_or_folder(tmp_path):
    private = {"PatientID": "ID-90210", "InstitutionName": "St-Elsewhere", "StudyDate": "19991231"}
    first, second = tmp_path / "<img src=x onerror=alert(1)>&.dcm", tmp_path / "again.dcm"
    for seed, path in enumerate([first, second]):
        write_image(path, noisy(seed=seed).astype("u2"), **private)
    outputs = ["-o", tmp_path / "out.nii", "--report", tmp_path / "r.html"]
    assert cli.main([*map(str, ["denoise", first, *outputs, "--repeats", first, second])]) == 0
    page = re.sub('"data:[^"]*"', "", (tmp_path / "r.html").read_text(encoding="utf-8"))
    assert html.escape(first.name) in page
    for secret in (first.name, tmp_path.name, "Lovelace", "://", *private.values()):
        assert secret not in page
    assert "measured from 2 repeats" in methods(page)
    assert "10.1109/ISBI.2019.8759338" in page


def test_cine_plays_on_a_phone_with_no_request_or_error(cine, tmp_path):
    browser = shutil.which(os.environ.get("SVSURE_CHROMIUM", "chromium"))
    if not browser:
        pytest.skip("Chromium is not installed")
    page = report.render([cine] * 2, [noisy(CYCLE)] * 2, name="x" * 99, denoiser=lambda y, _: y)
    path, problems = tmp_path / "report.html", []
    path.write_text(page, encoding="utf-8")
    offline = ["background-networking", "component-update", "sync", "quic"]
    flags = ["--no-first-run", *(f"--disable-{feature}" for feature in offline)]
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=browser, args=flags)
        tab = chromium.new_page(viewport={"width": 360, "height": 700})
        tab.on("request", lambda r: r.url == path.as_uri() or problems.append(r.url))
        tab.on("console", lambda message: problems.append(message.text))
        tab.on("pageerror", lambda error: problems.append(error))
        tab.goto(path.as_uri())
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
        tab.get_by_role("button", name="Play").click()
        tab.locator(".svsure-slider img").first.wait_for(state="hidden")
    assert not problems


def test_the_range_of_sigma_spans_channels_that_differ():
    results = [sv.denoise(TRUTH + sigma * (noisy() - TRUTH) / SIGMA, sigma) for sigma in (2, 8)]
    assert summary.figures(results)["Noise σ"].endswith("(90% within 2 to 8)")


def test_an_offset_does_not_hide_the_grey_scale():
    image = noisy() / 100 + 30_000
    limits = set(re.findall(r"3000\d\.\d+", report.render(sv.denoise(image), image)))
    assert sorted(map(float, limits)) == pytest.approx([30_002, 30_003], abs=0.2)


def test_a_sigma_that_the_risk_refutes_gives_no_verdict():
    flat = noisy(np.zeros((96, 96)))
    with pytest.warns(sv.NoiseWarning):
        assert sv.denoise(flat, 1.3 * SIGMA).verdict == "could not tell"
