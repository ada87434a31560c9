"""Ways to serve many values of a parameter from one piece of work. To add one, list it in ``SHORTCUTS``."""

from collections.abc import Mapping
from typing import Any

from ._interface import Declined, Fitted, Shortcut, Work, decline_near_ties
from .boosting import AdaBoost, GradientBoosting, HistogramBoosting
from .columns import Columns
from .forests import Forests
from .kernel import SharedKernel
from .neighbors import Neighbours
from .ridge import RidgePath
from .text import Vectorizers
from .univariate import Univariate

__all__ = ["Declined", "Fitted", "Shortcut", "Work", "decline_near_ties", "shortcut_for"]

SHORTCUTS: tuple[Shortcut, ...] = (
    AdaBoost(),
    Columns(),
    Forests(),
    GradientBoosting(),
    HistogramBoosting(),
    Neighbours(),
    RidgePath(),
    SharedKernel(),
    Univariate(),
    Vectorizers(),
)


def shortcut_for(estimator: Any, arguments: Mapping[str, str]) -> Shortcut | None:
    return next((shortcut for shortcut in SHORTCUTS if shortcut.serves(estimator, arguments)), None)
