"""The formulas of the metrics of censored times."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._data import Array, Target, as_numbers
from ..metrics._survival import Censoring, Measured, events_by
from .formulas import Formula, WithinParts
from .ranking import comparable_scores


@dataclass(frozen=True)
class Censored(Formula):
    """A measure that gives its own slopes in the rows' weights, and so its influences."""

    measure: Callable[..., Measured]
    horizon: float | None
    is_resampled: ClassVar[bool] = False

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        risks = as_numbers(response, "The predicted risk")
        if not isinstance(self, WithinParts) and not -1e-9 <= risks.min() <= risks.max() <= 1 + 1e-9:
            raise ValueError("a predicted risk lies outside 0 to 1.")
        return target.y[rows], risks

    def _measured(self, truth: Array, response: Array, weights: Array) -> Measured:
        risks, parts = response.T if response.ndim == 2 else (response, np.zeros(len(truth)))
        arguments = {} if self.horizon is None else {"horizon": self.horizon}
        return self.measure(truth, risks, parts.astype(np.intp), weights, **arguments)

    def why_too_small(self, target: Target, rows: Array) -> str | None:
        y, ones = target.y[rows], np.ones(len(rows))
        if len(rows) and self.horizon is not None and not Censoring(y, self.horizon, ones).is_defined:
            return "a part has no row that was followed up to the horizon"
        return None

    def many(self, truth: Array, response: Array, weights: Array) -> Array:
        return np.array([self._measured(truth, response, own)[0] for own in weights])

    def left_out(self, truth: Array, response: Array, weights: Array) -> Array:
        """Return it to first order; NaN if the value rests on one event."""
        value, slopes = self._measured(truth, response, weights)
        is_lone = isinstance(self, WithinParts) and np.count_nonzero(weights * events_by(truth, self.horizon)) < 2
        return np.full(len(truth), np.nan) if is_lone else value - slopes


class CensoredRanking(Censored, WithinParts):
    """A share of concordant pairs. Its levelled response has each row's risk and part, and pairs stay in one part."""

    def why_too_small(self, target: Target, rows: Array) -> str | None:
        y = target.y[rows]
        is_event = events_by(y, self.horizon)
        may_be_later = (
            ~is_event if self.horizon is not None else ~is_event | (y["time"] > y["time"][is_event].min(initial=np.inf))
        )
        least = self.horizon or y["time"][is_event].min(initial=np.inf)
        if not is_event.any() or not (may_be_later & (y["time"] >= least)).any():
            return "a part has no event that another of its rows outlived"
        return super().why_too_small(target, rows)

    def levelled(self, truth: Array, response: Array, part_numbers: Array, weights: Array) -> Array:
        return np.column_stack([response, part_numbers])

    def on_one_scale(self, truth: Array, response: Array, part_numbers: Array, weights: Array) -> Array:
        return comparable_scores(np.zeros(len(truth), dtype=bool), response, part_numbers, weights)


def check_horizon(name: str, horizon: float | None, y: Array) -> None:
    if horizon is not None and horizon > y["time"].max():
        raise ValueError(
            f"The horizon of {name!r}, {horizon:g}, lies beyond the follow-up, which ends at {y['time'].max():g}. Use "
            "an earlier one, in the units of y."
        )
    if horizon is not None and not events_by(y, horizon).any():
        raise ValueError(
            f"There is no event by the horizon of {name!r}, {horizon:g}; the first is at "
            f"{y['time'][y['event']].min():g}. Use a later one, in the units of y."
        )
