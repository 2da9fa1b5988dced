"""Warnings that point at the user's own line, however deep in the library they arise."""

import inspect
import warnings


def warn(message: str, category: type[Warning]) -> None:
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals["__name__"].partition(".")[0] == "svsure_lib":
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
