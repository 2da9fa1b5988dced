"""Each claim of the two sources, checked against the sweeps."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy import stats

# A claim, what we measured, what it takes to hold, and whether it held in each case.
Test = tuple[str, str, str, Any]


class Claim(NamedTuple):
    """A claim, what we measured, what it takes to hold, and whether it did."""

    source: str
    claim: str
    measured: str
    criterion: str
    held: bool


def at_optimum(curves: xr.Dataset) -> xr.DataArray:
    """The mean estimate ÷ the mean true MSE, at the optimal λ."""
    best = curves.sel(ratio=1, method="nearest").mean("repeat")
    return best.estimate / best.true_mse


def _listed(values: xr.DataArray, style: str = ".2f") -> str:
    return ", ".join(format(value, style) for value in values.values)


def _by_estimator(values: xr.DataArray, *kept: str) -> xr.Dataset:
    """A variable for each estimator, averaged over every axis but those ``kept``."""
    table = values.to_dataset("estimator")
    return table.mean([dim for dim in table.dims if dim not in kept])


def _paper(curves: xr.Dataset, losses: xr.Dataset) -> Iterator[Test]:
    ratio = at_optimum(curves).to_dataset("estimator")
    error = curves.estimate - curves.true_mse
    # An estimate agrees with the truth if a t-test over the repeats cannot tell them apart.
    p_values = error.reduce(lambda x, axis: stats.ttest_1samp(x, 0, axis=axis).pvalue, "repeat")
    agreeing = _by_estimator(p_values > 0.05)

    def span(name: str) -> str:
        return f"{ratio[name].min():.2f} to {ratio[name].max():.2f} × MSE at best λ"

    for name, title in {
        "svsure": "svSURE, its probe scaled by σ, follows the true MSE at every λ, SNR and q",
        "printed": "So does svSURE with equation 4 as printed",
    }.items():
        measured = f"{agreeing[name]:.0%} of points agree; {span(name)}"
        yield title, measured, "85% of the points within their 95% interval", agreeing[name] >= 0.85
    yield (
        "Stationary SURE misses the MSE at high SNR as well as low",
        span("stationary"),
        "off by 10% or more in every case",
        abs(ratio.stationary - 1) >= 0.1,
    )
    by_q = ratio.stationary.mean("snr")
    yield (
        "Stationary SURE improves as the noise becomes more uniform",
        f"{_listed(by_q, '.1f')} × MSE for q = {_listed(by_q.q, 'g')}",
        "closer at each larger q",
        abs(by_q - 1).diff("q") < 0,
    )
    off: Any = np.exp(_by_estimator(abs(np.log(curves.chosen))))
    yield (
        "svSURE finds the best λ, and stationary SURE does not",
        f"off by a factor of {off.svsure:.2f} against {off.stationary:.2f}",
        "under 1.25 against over 1.25",
        off.svsure < 1.25 < off.stationary,
    )
    loss = _by_estimator(losses.loss, "probes").isel(probes=[0, -1])
    counts = f"with {_listed(loss.probes, 'd')} probes"
    yield (
        "svSURE's excess MSE is negligible",
        f"{_listed(loss.svsure)}% {counts}",
        "under 1% with one probe",
        loss.svsure[0] < 1,
    )
    one, many = loss.stationary
    yield (
        "Averaging probes does not cure stationary SURE",
        f"{one:.0f}, {many:.0f}% {counts}",
        "over 1%, and nine tenths of the excess MSE remain",
        many > max(1, 0.9 * one),
    )


def _book(floors: xr.Dataset) -> Iterator[Test]:
    loss = _by_estimator(floors.loss, "floor")
    yield (
        "The verdict stands with other floors, widths and SNRs",
        f"excess MSE {_listed(loss.svsure, '.1f')}% against {_listed(loss.stationary, '.0f')}% "
        f"for floors {_listed(loss['floor'], 'g')}",
        "under 1% against over 1% at each floor",
        (loss.svsure < 1) & (loss.stationary > 1),
    )


def _talk(artery: xr.Dataset) -> Iterator[Test]:
    levels = f"for σ = {_listed(artery.sigma, 'g')}"
    three = artery.sel(denoiser="three modes")
    at_wall = three.wall_error / artery.wall_error.sel(denoiser="gaussian in space")
    yield (
        "POD respects the wall, which a Gaussian smoother in space does not",
        f"{_listed(at_wall)} × the best smoother's error at the wall {levels}",
        "under 1 at every σ",
        at_wall < 1,
    )
    yield (
        "After POD each pixel's time series is much less noisy",
        f"{_listed(three.error)} of the error is left {levels}",
        "under 0.25 at every σ",
        three.error < 0.25,
    )
    gap = artery.kriging_gap.max()
    yield (
        "Kriging in space equals POD, given a pseudo-inverse and centred frames",
        f"they differ by {gap:.6f} σ at most",
        "under 0.000001 σ",
        gap < 1e-6,
    )
    yield (
        "Its formula denoises frames that are not centred, as printed",
        f"{_listed(artery.uncentred_error, '.0f')} × the noise variance {levels}",
        "under 1 at every σ",
        artery.uncentred_error < 1,
    )
    # The talk states no nugget, so the smallest is the nearest to its formula.
    kriged = artery.kriged_error.isel(nugget=0) / three.error
    yield (
        "Kriging in time with the talk's kernel improves on POD",
        f"{_listed(kriged)} × the error {levels}, with a nugget of {kriged.nugget:f}",
        "under 1 at every σ",
        kriged < 1,
    )
    closed, open_ended = artery.seam.max("sigma")
    yield (
        "A periodic kernel closes the cycle",
        f"a jump of {closed:.6f} σ, against {open_ended:.2f} σ without",
        "under 0.000001 σ",
        closed < 1e-6,
    )


def _models(models: xr.Dataset) -> Iterator[Test]:
    models, levels = models.sel(impedance=0), f"for noise of {_listed(models.percent, 'g')}%"
    ratios = models.sel(model="physical") / models.sel(model="statistical")
    for name, claim, rival in (
        ("few_points", "A physical model predicts from little data", "kriging's RMS error"),
        ("new_input", "It predicts the response to a new input", "kriging's RMS error"),
        ("flow_error", "A covariance from a PDE improves on a learned one", "the talk's MSE"),
    ):
        ratio = ratios[name]
        measured = f"{_listed(ratio)} × {rival} {levels}"
        yield (
            f"{claim}, on data made by its own equation",
            measured,
            "under 1 at every level",
            ratio < 1,
        )
    yield (
        "A statistical model can simulate new data",
        f"its 95% band holds {_listed(100 * models.simulated, '.0f')}% of fresh data {levels}",
        "90 to 99% at every level",
        (models.simulated >= 0.9) & (models.simulated <= 0.99),
    )
    before, after = (models.strain_error.sel(version=v) for v in ("noisy", "3 modes, kriged"))
    yield (
        "Denoising first, by the talk's two steps, helps to measure the strain",
        f"the strain is off by {_listed(after, '.1f')}% of itself, against "
        f"{_listed(before, '.1f')}% without, for σ = {_listed(models.percent, 'g')}",
        "closer at every σ",
        after < before,
    )


def check(sweeps: Mapping[str, xr.Dataset]) -> list[Claim]:
    """Every claim, from the results of the sweeps under their names in ``sweeps.ALL``."""
    tests = {
        "paper": _paper(sweeps["risk_curves"], sweeps["probe_losses"]),
        "this book": _book(sweeps["floor_sensitivity"]),
        "talk": [*_talk(sweeps["artery_errors"]), *_models(sweeps["model_errors"])],
    }
    return [
        Claim(source, claim, measured, criterion, bool(held.all()))
        for source, each in tests.items()
        for claim, measured, criterion, held in each
    ]
