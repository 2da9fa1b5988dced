"""A quick sample of each stored benchmark is computed again, so that none can go stale.

If one fails, the library has moved: run ``python -m benchmarks NAME``. Times are never compared.
"""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from benchmarks import (
    block_matching,
    cases,
    cines,
    decisions,
    families,
    flows,
    heads,
    images,
    lumens,
    measurements,
    moving,
    reconstructions,
    series,
    tuning,
)
from benchmarks.noisy import mse
from benchmarks.tubes import Tube
from svsure_book.page import benchmark


def first_cine():
    runs = cines.runs(count=1)
    left = [mse(ours.image, truth) / mse(noisy, truth) for _, truth, noisy, ours, *_ in runs]
    return {"cine": "synthetic, σ = 5", "svsure": np.mean(left)}


def first_picture():
    pictures = dict([next(iter(cases.held_out_pictures().items()))])
    row = next(block_matching.rows(pictures, [20], lambda noisy, sigma: noisy))
    return {key: row[key] for key in ("image", "SNR", "blind", "told σ")}


def first_deconvolution():
    settings = {"risk": ["predicted"], "penalty": ["gradient"], "blur": ["Gaussian, 1 pixel"]}
    return (
        reconstructions.measured(reconstructions.deconvolution, **settings, snr=[10])
        .iloc[0]
        .to_dict()
    )


SAMPLES = {
    "images validation": lambda: images.row(next(cases.validation())),
    "images test": lambda: images.row(next(cases.test())),
    "images hard_families": lambda: images.row(
        families.members(families.dark_field, images.FRESH[:1])[0]
    ),
    "images look_alikes": lambda: images.row(
        families.members(families.fractal, images.FRESH[:1])[0]
    ),
    "heads errors": lambda: heads.row("plain", images.FRESH[0], True),
    "block_matching images": first_picture,
    "series errors": lambda: series.error_row(1, 0)[0],
    "moving scenes": lambda: moving.row(moving.sections, "series", images.FRESH[0]),
    "cines peers": first_cine,
    "measurements studies": lambda: list(measurements.rows_of("echoes, white"))[1],
    "tuning blind": lambda: next(tuning.blind()),
    "decisions several_parameters": lambda: next(decisions.several_parameters()),
    "reconstructions deconvolutions": first_deconvolution,
    # Where the first vessel's fit stops depends on the processor's BLAS kernels.
    "lumens vessels": lambda: lumens.vessel_row(lumens.FRESH[1]),
    "flows tubes": lambda: flows.tube_row(tube := Tube.random(flows.FRESH), tube.shape),
}


@pytest.mark.parametrize("table", SAMPLES)
def test_a_row_is_what_the_library_gives_today(table):
    name, part = table.split()
    with threadpool_limits(1):  # as in a benchmark's workers: a fit's last digits depend on it
        row = {key: value for key, value in SAMPLES[table]().items() if key != "seconds"}
    numbers = {key: value for key, value in row.items() if isinstance(value, float | list)}
    close = row | {key: pytest.approx(each, rel=0.01, abs=1e-4) for key, each in numbers.items()}
    assert close in [{key: stored[key] for key in row} for stored in benchmark(name)[part]]
