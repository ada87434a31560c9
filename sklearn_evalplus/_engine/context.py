"""What every task of one run needs, sent to each worker apart from the tasks."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sklearn import get_config

from .._data import Target
from .._scoring.metric import Metric
from .plan import DataVariant


def _current_filters() -> list[Any]:
    # With context-aware warnings (Python 3.14), the module's own list is not the one in force.
    return list(getattr(warnings, "_get_filters", lambda: warnings.filters)())


@dataclass(eq=False)
class Context:
    """The data, metrics and settings of one run."""

    feature_sets: list[Any]  # each is an X
    target: Target
    metadata: dict[str, Any]  # fit parameters, for all rows
    metrics: dict[str, Metric]  # by slot
    share_work: bool | str
    memory: dict[Any, Any] = field(default_factory=dict)  # what a process keeps for the whole run
    config: dict[str, Any] = field(default_factory=get_config)
    warning_filters: list[Any] = field(default_factory=_current_filters)
    is_stopped: bool = False
    on_fits: Callable[[int], None] | None = None  # reports progress from tasks in the caller's own process

    def data(self, variant: DataVariant) -> tuple[Any, Target]:
        target = self.target if variant.permutation is None else self.target.permuted(variant.permutation.array())
        return self.feature_sets[variant.features], target

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "on_fits": None}
