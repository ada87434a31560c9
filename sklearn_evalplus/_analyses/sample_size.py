"""How large must a new test set be? The tested rows serve as the pilot."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from .._inference.estimate import Undefined, by_cosines, independent_units
from .._inference.variances import estimate_by
from .._inference.variances.influence import UNBOUNDED_LOSS, lacks_influence
from .._report import wording
from .._report.format import Block, TextTable, format_level
from .._results.base import Result
from .._scoring.aggregation import Aggregation
from .._scoring.metric import Metric
from .._scoring.predictions import Note
from .._scoring.scores import Scores
from .._validation import check_positive, is_number, quietly
from ..stats._types import critical_value

_FEW_UNITS = 30


@dataclass(frozen=True, eq=False, repr=False)
class SampleSizeResult(Result, kind="sample_size"):
    """The size of a new test set, from :meth:`Evaluation.sample_size` and :meth:`Comparison.sample_size`.

    Attributes
    ----------
    n : int
        The independent units that a new test set needs: rows, or groups if the pilot has groups.
    low, high : int
        The 95% range that chance in the pilot allows for ``n``.
    """

    n: int
    low: int
    high: int
    _unit: str
    _pilot: dict[str, int]  # its numbers of rows, groups and events
    _aim: str
    _headline: str
    notes: tuple[Note, ...]

    def _sizes(self, n: int) -> dict[str, int]:
        return {name: round(size * n / self._pilot[self._unit]) for name, size in self._pilot.items()}

    def _frame(self) -> list[dict[str, Any]]:
        expected = {f"n_{name}": size for name, size in self._sizes(self.n).items()}
        return [{"n": self.n, "low": self.low, "high": self.high, "unit": self._unit, **expected}]

    def _verdict(self) -> str:
        return (
            f"For {self._aim}, test on about {self.n:,} new {self._unit}; chance in the pilot allows {self.low:,} to "
            f"{self.high:,}."
        )

    def _summary(self) -> list[Block]:
        sizes = {"pilot": self._pilot[self._unit], "needed": self.n, "at least": self.low, "at most": self.high}
        rows = [[name, *(f"{size:,}" for size in self._sizes(n).values())] for name, n in sizes.items()]
        return [
            self._headline,
            TextTable(["", *self._pilot], rows),
            "",
            self._verdict(),
            f"That is for the models as they were fitted, and for {self._unit} like the pilot's.",
        ]

    def _methods(self) -> Iterator[str]:
        yield (
            f"The size of the test set was planned for {self._aim}, by the normal approximation, from the jackknife "
            f"variance in a pilot of {self._pilot[self._unit]:,} {self._unit} with the fitted models held fixed. That "
            f"gave {self.n:,} {self._unit} (95% range {self.low:,} to {self.high:,})."
        )
        yield from (note.message for note in self.notes)


def _check_within_range(name: str, value: float, metric: Metric) -> None:
    check_positive(name, value)
    least, most = metric.range
    if value >= most - least:
        raise ValueError(f"{name} is {value:g}, but {metric.title} lies from {least:g} to {most:g}. Pass less.")


def size_for_width(scores: Scores, width: float) -> SampleSizeResult:
    _check_within_range("width", width, scores.metric)
    aim = f"a 95% interval of {scores.metric.title} that is {width:g} wide"
    return _planned(scores, None, width / 2 / critical_value(0.95), aim)


def size_for_power(
    names: tuple[str, str], a: Scores, b: Scores, difference: float, power: float, level: float
) -> SampleSizeResult:
    _check_within_range("difference", difference, a.metric)
    if not is_number(power) or not 1 - level < power < 1:
        raise ValueError(f"power must lie between {1 - level:g} and 1, such as 0.8; got {power!r}.")
    aim = (
        f"a chance of {format_level(power)} to detect a difference of {difference:g} in {a.metric.title} between "
        f"{' and '.join(names)} at p < {1 - level:.3g}"
    )
    # Shares can differ by that much only if at least that share of the rows do, whatever the pilot shows.
    is_plain_share = all(one.metric.is_share and not one.rows.is_grouped and not one.rows.n_seeds for one in (a, b))
    least = difference * (1 - difference) * is_plain_share
    return _planned(a, b, difference / (critical_value(level) + special.ndtri(power)), aim, least)


def _planned(a: Scores, b: Scores | None, error: float, aim: str, least_variance: float = 0) -> SampleSizeResult:
    """Return the size at which the standard error of ``a``, or of ``a`` minus ``b``, is ``error``."""
    predictions, unit = a.predictions, a.predictions.unit_word
    has_seeds = any(one.rows.n_seeds for one in (a, b or a))
    if a.metric.traits.is_skill and a.can_replay and (b or a).can_replay:  # a part's own spread is no part of the plan
        a, b = a.combined_by(Aggregation.pooled()), b and b.combined_by(Aggregation.pooled())
    try:
        if undefined := [one for one in (a, b or a) if math.isnan(one.estimate)]:
            raise Undefined(f"{a.metric.title} is undefined: {undefined[0].aggregation.reason}")
        if lacking := lacks_influence(a.rows, a.metric):
            raise Undefined(f"it needs {lacking}.")
        with quietly():
            estimate = estimate_by("seeds" if has_seeds else "influence", a, b)
        if estimate.unseen_loss == math.inf:
            raise Undefined(UNBOUNDED_LOSS)
        influences = estimate.influences
        if influences is not None and a.rows.periods is not None:
            influences = influences * math.sqrt(by_cosines(influences.mean(axis=0)).design_effect)
        if influences is None or not influences.any():
            raise Undefined(f"no tested row moves the {'difference' if b else 'score'}. Use a larger pilot.")
        if a.metric.traits.is_sum:
            raise Undefined("the scorer sums over the rows. Use one that averages.")
    except Undefined as why:
        raise ValueError(f"This pilot gives no sample size: {why}") from None
    squares = (influences**2).mean(axis=0)
    n_units, total = len(squares), squares.sum()
    n = n_units**2 / (n_units - 1) * total / error**2
    # The variance is a sum over the units, and is as uncertain as a chi-square on this many degrees of freedom.
    df = 2 / max((squares**2).sum() / total**2 - 1 / n_units, 2 / n_units)
    n, low, high = np.maximum([n, *(n * df / special.chdtri(df, [0.025, 0.975]))], least_variance / error**2)
    notes = []
    if n == least_variance / error**2:
        message = (
            "The pilot's models disagree on too few rows to differ by that much, so the plan takes the least "
            "disagreement that such a difference needs, and not the pilot's variance."
        )
        notes.append(Note("rough_sample_size", message))
    if (n_rarest := independent_units(a) * min(1, n / n_units)) < _FEW_UNITS:
        message = (
            f"The score rests on only {n_rarest:.0f} {unit} in the pilot or the planned test set, too few for the "
            "approximation. Plan for the upper end of the range, or more."
        )
        notes.append(Note("rough_sample_size", message))
    if has_seeds:
        message = (
            f"This is for the mean over these same trained models, all tested on the new {unit}. More {unit} do not "
            "remove the chance in the seeds, so a result about the recipe stays less sure than planned."
        )
        notes.append(Note("seeds_held_fixed", message))
    n, low, high = (max(2, math.ceil(size)) for size in (n, low, high))
    pilot = wording.sizes_of([a])
    return SampleSizeResult(n, low, high, unit, pilot, aim, wording.headline([predictions]), tuple(notes))
