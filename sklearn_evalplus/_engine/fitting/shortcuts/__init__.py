"""Ways to serve many values of a parameter from one piece of work. To add one, list it in ``SHORTCUTS``."""

from collections.abc import Mapping
from typing import Any

from ._interface import Declined, Fitted, Shortcut, Work, decline_near_ties
from .boosting import AdaBoost, GradientBoosting, HistogramBoosting, LightGBM, XGBoost
from .columns import Columns, Elimination, Univariate
from .components import Components, PrincipalComponents, WideDiscriminant
from .logistic import LogisticPath, WideLogistic
from .pairwise import Neighbours, SharedKernel
from .penalties import RidgePath, WarmPath
from .text import Vectorizers
from .trees import CutForests, CutTrees, Forests, Trees

__all__ = ["Declined", "Fitted", "Shortcut", "Work", "decline_near_ties", "shortcut_for", "shortcuts_of"]

# The first that can serve an estimator does, so the approximate ones come first.
SHORTCUTS: tuple[Shortcut, ...] = (
    CutForests(),
    CutTrees(),
    LogisticPath(),
    WarmPath(),
    AdaBoost(),
    Columns(),
    Components(),
    Elimination(),
    Forests(),
    GradientBoosting(),
    HistogramBoosting(),
    LightGBM(),
    Neighbours(),
    PrincipalComponents(),
    RidgePath(),
    SharedKernel(),
    Trees(),
    Univariate(),
    Vectorizers(),
    WideDiscriminant(),
    WideLogistic(),
    XGBoost(),
)


def shortcuts_of(estimator: Any, may_approximate: bool = False) -> list[Shortcut]:
    """Return the shortcuts that were written for this estimator's class."""
    return [one for one in SHORTCUTS if one.is_for(estimator) and (may_approximate or not one.is_approximate)]


def shortcut_for(estimator: Any, arguments: Mapping[str, str], may_approximate: bool = False) -> Shortcut | None:
    written = shortcuts_of(estimator, may_approximate)
    return next((one for one in written if not one.obstacle(estimator, arguments)), None)
