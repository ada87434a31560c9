"""What every task of one run needs, sent to each worker apart from the tasks."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from sklearn import get_config

from .._data.targets import Target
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

    def seen_by(self, variant: DataVariant) -> "Context":
        """Return a copy whose first X, target and weights are those of this variant."""
        context = replace(self, feature_sets=[self.feature_sets[variant.features]])
        if variant.permutation is not None:
            order = variant.permutation.array()
            context.target = self.target.permuted(order)
            if "sample_weight" in self.metadata:
                weights = self.target.weights_after(order, self.metadata["sample_weight"])
                context.metadata = {**self.metadata, "sample_weight": weights}
                context.metrics = {slot: metric.with_weights(weights) for slot, metric in self.metrics.items()}
        return context

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "on_fits": None}
