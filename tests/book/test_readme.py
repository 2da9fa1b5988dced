import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from svsure_book.page import benchmark
from svsure_lib.sweeps import references

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text(encoding="utf-8")
PEERS = ["wavelet", "non-local means", "calibrated TV"]


def test_the_example_runs_and_denoises():
    names = {}
    exec(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1], names)
    assert 0 < names["result"].risk.mse < names["result"].risk.input_mse
    assert names["result"].error_left + names["result"].error_left_stderr < 1
    assert names["result"].verdict == "no evidence of gain"  # which takes two standard errors
    assert np.shape(names["result"].image) == np.shape(names["scan"])


def test_its_links_lead_to_files():
    links = re.findall(r"\]\(([^)#]+)", README)
    assert links and all((ROOT / link).exists() for link in links)


def stored(name, part):
    return pd.DataFrame(benchmark(name)[part])


def geomean(ratios):
    return f"{np.exp(np.log(ratios).mean()):.2f}"


def the_paper():
    excess = references.load("risk_curves").loss.mean(["q", "snr", "repeat"])
    yield f"leaves {float(excess.sel(estimator='svsure')):.1f}% more error than the best"
    yield f"SURE for a uniform σ leaves {float(excess.sel(estimator='stationary')):.0f}% more"


def real_images():
    seen, unseen = (stored("images", part).query("real") for part in ("validation", "test"))
    both = pd.concat([seen, unseen])
    first, second = (geomean(rows.svsure / rows[PEERS].min(axis=1)) for rows in (seen, unseen))
    yield f"leaves {first} of the error of the best blind scikit-image call on the {len(seen)} real"
    yield f"It leaves {second} on {len(unseen)} others"
    assert both.svsure.max() < 1.005
    yield f"none of the {len(both)} worse"
    yield f"could not measure the noise of {both.stated.isna().sum()},"
    yield f"lost to scikit-image on {np.sum(both.svsure > both[PEERS].min(axis=1))}."


def block_matching():
    images, volumes = (stored("block_matching", part) for part in ("images", "volumes"))
    time = geomean(images["blind (s)"] / images["peer (s)"])
    yield f"we leave {geomean(images.blind / images.peer)} of its error, in {time} of its time"
    yield f"we leave {geomean(volumes.blind / volumes.peer)} of BM4D's"


def series():
    rows, repeats = stored("series", "errors"), stored("series", "repeats")
    ratios = rows.svsure / rows["optimal shrinkage"]
    yield f"leaves {geomean(ratios)} of the error of optimal"
    yield f"in {np.sum(ratios > 1)} of {len(ratios)} cases"
    beats = repeats.svsure < repeats[["DIPY MP-PCA", "MRtrix"]].min(axis=1)
    yield f"MP-PCA on all {beats.sum()} scans"
    yield f"Patch2Self on {np.sum(repeats.svsure > repeats.Patch2Self)}."


def activation():
    bias = (
        stored("measurements", "studies")
        .query("tool == 'svsure'")
        .set_index(["study", "quantity"])
        .bias
    )
    for effect in "2%", "1%":
        yield f"{100 + bias[f'fMRI, {effect}', 'effect (%)']:.0f}% of a {effect} activation"
    yield f"with {bias['fMRI, 2%', 'false positives (%)']:.1f}% false positives"


@pytest.mark.parametrize("result", [the_paper, real_images, block_matching, series, activation])
def test_its_results_are_the_stored_ones(result):
    text = " ".join(README.split())
    assert [phrase for phrase in result() if phrase not in text] == []
