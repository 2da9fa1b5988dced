"""Choose the parameters of a caller's own denoiser or reconstruction."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from svsure_lib._base.arrays import Image, with_labels
from svsure_lib._base.caller import warn
from svsure_lib.noise.model import NoiseLike

from .black_box import Forward, predictor, reported, scorer_for
from .estimate import Risk
from .probes import Seed
from .search import Found, Range, Settings, Space, Values, is_one_scale, middle, search, tabulated

# A trial takes two calls, and fitting the probe two more: 30 calls, or under 40 a parameter.
TRIALS, TRIALS_EACH = 14, 19
FEWEST_TRIALS_EACH = 5  # the scan that starts a search, or both bounds and a little more
MOST_TRIALS = 500  # the work of choosing each grows with the cube of their number
LABELS = ("trial", "stderr")  # of the curve, so no parameter may have these names


class BoundWarning(UserWarning):
    """The lowest risk was on a bound of the search, so it is not known to be a minimum."""


@dataclass(frozen=True, eq=False)
class Tuned:
    """The result of :func:`tune`.

    Attributes
    ----------
    parameter
        The value with the lowest risk; or a dictionary of them, if ``bounds`` was one.
    image
        The denoiser's output for it. With ``forward``, the reconstructed image.
    risk
        That output's estimated error. Being the lowest of many, it is slightly too low. With
        ``forward`` it is the error of the predicted data, and ``risk.predicted`` is True.
    curve
        The risk of every trial, with a ``stderr`` coordinate. It runs along ``parameter``; or for
        a dictionary along ``trial``, with a coordinate for each name.
    at_bound
        True if a bound of a range is as good as ``parameter``: a better value may lie beyond it.
    """

    parameter: Any
    image: Image
    risk: Risk
    curve: xr.DataArray
    at_bound: bool


def _values(name: str, given: Any) -> Values:
    """One entry of a dictionary of bounds, checked: a range, or choices in their order if any."""
    if not isinstance(name, str) or name in LABELS:
        raise ValueError(f"a parameter's name must be text other than {LABELS}, not {name!r}")
    match given.tolist() if isinstance(given, np.ndarray) and given.ndim == 1 else given:
        case range() if given:
            return given
        case list([_, *_]) as choices:
            return sorted(choices) if all(isinstance(each, Real) for each in choices) else choices
        case tuple([Real(), Real()]) if -np.inf < given[0] < given[1] < np.inf:
            whole = all(isinstance(end, Integral) for end in given)
            low, high = map(int if whole else float, given)
            return Range(low, high, whole)
    raise ValueError(
        f"the bounds of {name} must be a tuple (low, high) with low < high, or a list of "
        f"choices, not {given!r}"
    )


def _space(bounds: Any) -> dict[str, Values]:
    if isinstance(bounds, Mapping) and bounds:
        return {name: _values(name, given) for name, given in bounds.items()}
    if np.shape(bounds) != (2,) or not 0 < bounds[0] < bounds[1] < np.inf:
        raise ValueError(
            "bounds must be (low, high) with 0 < low < high, or a dictionary of ranges and "
            f"choices, not {bounds}"
        )
    low, high = map(float, bounds)
    return {"parameter": Range(low, high, False)}


def _on_a_bound(found: Found, space: Space) -> list[str]:
    """The settings, as text, for which a bound of their range is as good as the best."""
    # Rounding must not make a plateau that reaches a bound look like a minimum.
    as_good = found.cost + 1e-6 * found.risk.input_mse
    return [
        f"{name} = {found.settings[name]:.3g}"
        for name, span in space.items()
        if isinstance(span, Range)
        and any(
            trial.settings[name] in (span.low, span.high) and trial.cost <= as_good
            for trial in found.along(name)
        )
    ]


def tune(
    denoiser: Callable[..., Image],
    image: Image,
    noise: NoiseLike,
    *,
    bounds: tuple[float, float] | Mapping[str, Any],
    mask: ArrayLike | None = None,
    rng: Seed = 0,
    probes: int = 1,
    trials: int | None = None,
    forward: Forward = None,
) -> Tuned:
    """Find the parameters that give a denoiser, or a reconstruction, its lowest estimated error.

    One positive number is found by golden-section search in its logarithm. Several parameters are
    searched together: the risk is kriged from the trials so far, and the next goes where it is
    expected to gain most. All trials share the same probes (common random numbers).

    Parameters
    ----------
    denoiser
        ``denoiser(image, parameter) -> image``, or ``denoiser(image, **parameters)`` if ``bounds``
        is a dictionary.
    image, noise, mask, rng, probes
        As for :func:`sure`.
    bounds
        The smallest and largest value of one real parameter, both positive. Or a dictionary, in
        which ``(0.1, 5.0)`` is a range of real numbers, ``(1, 9)`` a range of **integers**, and a
        list or a ``range`` holds choices of any kind. A positive range is searched by ratios.
    trials
        The most settings to try, up to 500: by default 14 for one positive number, and otherwise
        19 for each parameter. With one probe that is 30 calls of the denoiser, or 116 for three.
    forward
        As for :func:`sure`: ``denoiser(data, parameter) -> image`` is then a reconstruction, and
        the predicted risk is minimised. One more call makes the image that is returned.

    Warns
    -----
    BoundWarning
        If the lowest risk is on a bound of a range.
    RuntimeWarning
        If some trials gave NaN or infinite values. It names them, and they are passed over.

    Examples
    --------
    For a signal as strong as its noise, the best factor to shrink by is a half.

    >>> noisy = sv.Noise(2**0.5).sample((300, 300))
    >>> tuned = sv.tune(lambda image, factor: factor * image, noisy, 1, bounds=(0.1, 2))
    >>> print(f"{tuned.parameter:.1f}")
    0.5

    The best level to shrink towards is the signal's mean.

    >>> def shrink(image, factor, level):
    ...     return level + factor * (image - level)
    >>> tuned = sv.tune(shrink, noisy + 7, 1, bounds={"factor": (0.1, 2.0), "level": [0, 7, 9]})
    >>> print(f"{tuned.parameter['factor']:.1f}", tuned.parameter["level"])
    0.5 7

    References
    ----------
    Jones, Schonlau and Welch (1998), *J. Global Optim.* 13(4), for the search by kriging.
    """
    is_named = isinstance(bounds, Mapping)
    space = _space(bounds)
    if trials is None:
        trials = TRIALS if is_one_scale(space) else min(TRIALS_EACH * len(space), MOST_TRIALS)
    fewest = FEWEST_TRIALS_EACH * len(space)
    if not (isinstance(trials, Integral) and fewest <= trials <= MOST_TRIALS):
        raise ValueError(
            f"trials must be a whole number, at least {fewest} and at most {MOST_TRIALS}, "
            f"not {trials}"
        )

    def call(settings: Settings, data: Image) -> Image:
        return denoiser(data, **settings) if is_named else denoiser(data, *settings.values())

    def run(values: np.ndarray, /, **settings: Any) -> np.ndarray:
        return predictor(partial(call, settings), image, forward, allow_nan=True)(values)

    # The step is chosen in the middle, since at a bound a denoiser may be the identity.
    scorer, _ = scorer_for([partial(run, **middle(space))], image, noise, probes, mask, rng)
    found = search(run, scorer, space, trials)
    if failed := [trial.settings for trial in found.trials if not np.isfinite(trial.risk.mse)]:
        if len(failed) == len(found.trials):
            raise ValueError("the denoiser's output held NaN or infinite values in every trial")
        warn(
            f"these trials gave NaN or infinite values, and were passed over: {failed}",
            RuntimeWarning,
        )
    if bounded := ", ".join(_on_a_bound(found, space)):
        warn(
            f"the risk is lowest on a bound, so {bounded} is not known to be a minimum; "
            "widen the bounds",
            BoundWarning,
        )
    if forward is None:
        result = with_labels(found.image, image)
    else:
        result = call(found.settings, with_labels(scorer.probes.image.copy(), image))
    risk = reported(found.risk, forward)
    if is_named:
        curve = tabulated(found.trials, space).assign_coords(trial=range(len(found.trials)))
        return Tuned(found.settings, result, risk, curve, bool(bounded))
    return Tuned(found.settings["parameter"], result, risk, found.curve, bool(bounded))
