"""The contributors' page is right about the layout, and its two examples work."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

import svsure_lib as sv
from benchmarks.noisy import mse, white
from svsure_lib.noise import selection
from svsure_lib.pipelines import image_candidates
from svsure_lib.report.summary import methods

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "book" / "contributing.md").read_text(encoding="utf-8")
DENOISER, CANDIDATE, LAW, PROPOSER = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def entry(file, line, **arguments):
    names = {"__name__": __name__, **arguments}
    exec(file, names)
    return eval(line, names)


@pytest.mark.parametrize("name", ["contributing", "pipelines"])
def test_every_file_that_is_named_exists(name):
    page = (ROOT / "book" / f"{name}.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`([\w/]+\.py)`", page)) - {"tests/book/test_contributing.py"}
    assert named
    assert [path for path in named if not any((ROOT / "svsure_lib").rglob(path))] == []


def test_the_layout_is_the_one_that_is_enforced():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    rows = re.findall(r"^\| (`.*?) \|", PAGE, re.MULTILINE)
    assert [set(re.findall(r"`(\w+)", row)) for row in rows] == [
        set(re.findall(r"\w+", layer)) for layer in reversed(layers)
    ]


def test_a_new_denoiser_earns_a_weight_and_is_credited(monkeypatch):
    noisy, built_in = 50 + white((96, 96)), image_candidates.candidates
    before = mse(sv.denoise(noisy).image, 50)

    def candidates(image, *arguments):
        return built_in(image, *arguments) | entry(DENOISER, CANDIDATE, image=image)

    monkeypatch.setattr(image_candidates, "candidates", candidates)
    result = sv.denoise(noisy)
    assert mse(result.image, 50) < before
    assert "wide blur" in methods([result])


def test_a_new_distribution_is_chosen_only_where_it_fits(monkeypatch):
    truth = 100 + 200.0 * (np.sum(np.indices((192, 192)) // 24, axis=0) % 2)
    monkeypatch.setattr(selection, "PROPOSERS", [*selection.PROPOSERS, entry(LAW, PROPOSER)])
    noise = sv.denoise(truth + 3000 / truth * white(truth.shape)).noise
    assert str(noise.law) == "reciprocal"
    assert abs(np.median(noise.sigma * truth) / 3000 - 1) < 0.1
    assert str(sv.estimate_noise(truth + 20 * white(truth.shape)).law) == "Gaussian"
