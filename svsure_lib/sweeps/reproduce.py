"""Rerun both studies: every sweep, every figure, and a verdict on every claim."""

from collections.abc import Iterator
from pathlib import Path

import xarray as xr
from joblib.externals.loky import get_reusable_executor

from svsure_lib import sweeps
from svsure_lib._base.version import full_version
from svsure_lib.writing import atomic, check_output

from . import claims, references

#: For each figure, the function of ``figures`` that draws it, its sweeps and its options.
FIGURES: dict[str, tuple[str, list[str], dict[str, str]]] = {
    "figure1": ("noise_maps", [], {}),
    "figure2": ("noisy_brain", [], {}),
    "figure3": ("risk_curves", ["risk_curves"], {}),
    "figure3_as_printed": ("risk_curves", ["risk_curves"], {"below": "printed"}),
    "figure4": ("probe_losses", ["probe_losses"], {}),
    "artery_ranks": ("artery_ranks", ["artery_errors"], {}),
    "artery_contours": ("artery_contours", [], {}),
    "artery_in_time": ("artery_in_time", [], {}),
}


def _draw(names: list[str], results: dict[str, xr.Dataset], folder: Path) -> None:
    # Matplotlib is loaded only once the workers are gone, to keep the peak of memory down.
    get_reusable_executor().shutdown()
    import matplotlib.pyplot as plt

    from svsure_lib._base import style

    from . import figures

    style.use_style()
    for name in names:
        function, needed, options = FIGURES[name]
        figure = getattr(figures, function)(*(results[sweep] for sweep in needed), **options)
        with atomic(folder / f"{name}.png") as path:
            figure.savefig(path, format="png")
        plt.close(figure)


def _claims(results: dict[str, xr.Dataset]) -> Iterator[str]:
    yield "\nClaims"
    for source, claim, measured, criterion, held in claims.check(results):
        yield f"  {'held    ' if held else 'not held'}  {source}: {claim}"
        yield f"            {measured} (needed: {criterion})"


def reproduce(
    folder: Path, jobs: int = -1, overwrite: bool = False, figure: str | None = None
) -> bool:
    """Write the sweeps, the figures and ``report.txt``, and print that report.

    With the name of one ``figure``, write only that and any sweep that it shows, and check no
    claim. Returns whether every sweep agrees with its reference. A claim that fails is a finding,
    not an error.
    """
    if figure is None:
        outputs = {".nc": list(sweeps.ALL), ".png": list(FIGURES), ".txt": ["report"]}
    elif figure in FIGURES:
        outputs = {".nc": FIGURES[figure][1], ".png": [figure]}
    else:
        raise ValueError(f"there is no figure {figure!r}; choose from {', '.join(FIGURES)}")
    folder.mkdir(parents=True, exist_ok=True)
    for ending, stems in outputs.items():
        for stem in stems:
            check_output(folder / (stem + ending), [], overwrite, endings=(ending,))

    results = {}
    lines = [f"svSURE {full_version()}"]
    all_agree = True
    for name in outputs[".nc"]:
        result = results[name] = sweeps.ALL[name](jobs=jobs)
        with atomic(folder / f"{name}.nc") as path:
            result.to_netcdf(path, engine="h5netcdf")
        gap = references.difference(result, name)
        agrees = gap <= references.AGREEMENT
        lines.append(
            f"  {'agrees ' if agrees else 'DIFFERS'}  {name}: {gap:.2%} from its reference"
        )
        all_agree &= agrees
    _draw(outputs[".png"], results, folder)

    if figure is None:
        lines.extend(_claims(results))
        with atomic(folder / "report.txt") as path:
            path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    else:
        lines.append(f"Wrote {folder / figure}.png")
    print("\n".join(lines))
    return all_agree
