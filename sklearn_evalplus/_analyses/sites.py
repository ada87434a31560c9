"""How well does it do on average over sites, and what can a new site expect?"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from .._data.arrays import Array, codes_by_appearance, first_conflict, first_leaked, group_by
from .._data.names import shown_name
from .._inference.defaults import default_estimates
from .._inference.intervals import signed_interval
from .._report import wording
from .._report.format import Block, TextTable, format_alike, format_estimate, join_words
from .._scoring.predictions import Note, Predictions
from .._scoring.rows import TestRows
from .._scoring.scores import Scores
from .._validation import check_confidence_level
from ..stats._independent import RandomEffects
from ..stats._types import Interval
from .breakdown import Breakdown
from .regrouping import label_of_each_row, subgroups_of

_FEW_SITES = 3
_MOST_BIAS = 0.5  # standard errors
_TRAINED_ON = (
    "The models were trained on rows of the sites at which they were tested, so they cannot show how another site "
    "would fare. For that, evaluate with groups= as the sites and cv=LeaveOneGroupOut()."
)


def sites_of(predictions: Predictions, view: TestRows, sites: Any, groups: Any) -> tuple[dict[Any, Predictions], bool]:
    """Return each site's predictions with its subjects as their groups, and whether a site trained its own models."""
    if view.n_seeds:
        raise ValueError("by_site takes the sites as independent, but a seed moves them all. Evaluate one seed.")
    labels, target, rows = label_of_each_row(predictions, sites, "sites"), predictions.target, view.distinct
    codes = codes_by_appearance(labels)
    if view.periods is not None and first_conflict(view.periods[rows], codes[rows]):
        raise ValueError("by_site takes the sites as independent, but these share periods. Use subgroups() instead.")
    view = replace(view, target=replace(target, periods=None), _design=replace(view.design, is_ordered=False))
    if groups is not None:
        target = replace(target, groups_are_copies=False).with_groups(label_of_each_row(predictions, groups, "groups"))
        view = replace(view, target=replace(target, periods=None))
        if (row := _on_both_sides(predictions, view, view.unit_of)) is not None:
            raise ValueError(
                f"The subject {target.name_of_group(row)!r} is on both sides of a split, so a model was tested on a "
                "subject that it had trained on. Evaluate again with groups=."
            )
    if view.is_grouped:
        if places := first_conflict(view.unit_of[rows], codes[rows]):
            one, other = labels[rows[list(places)]].tolist()
            raise ValueError(
                f"The subject {target.name_of_group(rows[places[1]])!r} is in two sites, {one!r} and {other!r}, so the "
                "sites are not independent. Give each subject one site, or pass the true subjects as groups=."
            )
        if view.count_units() == len(np.unique(codes[rows])):  # the groups are the sites themselves
            target = replace(target, groups=None, group_names=None)
    by_site = subgroups_of(replace(predictions, target=target), view, labels, "sites")
    if len(by_site) < 2:
        raise ValueError("by_site needs at least two sites among the tested rows. For one, use interval().")
    return by_site, _on_both_sides(predictions, view, codes) is not None


def _on_both_sides(predictions: Predictions, view: TestRows, codes: Array) -> int | None:
    """Return a test row whose code is also in its split's training set, or None."""
    for split, test in zip(view.split_positions, view.parts, strict=True):
        train = predictions.splits[split].train.array()
        if (row := first_leaked(codes, train[view.weight_of[train] > 0], test)) is not None:
            return row
    return None


class _Pool:
    """The sites' estimates of one metric, on the scale on which they are pooled."""

    def __init__(self, scores: Mapping[Any, Scores], are_sites_new: bool) -> None:
        self._are_sites_new = are_sites_new
        self.metric, (estimates, self.left_out) = next(iter(scores.values())).metric, default_estimates(scores)
        self.n_sites, self.is_by_size, self._is_logit = len(estimates), False, False
        self.model: RandomEffects | None = None
        values, variances, sizes = (
            np.array([(one.sign * one.value, one.variance, one.size) for one in estimates.values()]).reshape(-1, 3).T
        )
        if self.n_sites < 2:
            return
        # What each site's variance would be if it depended on its size alone.
        of_one_unit = np.average(sizes * variances, weights=sizes) or np.average(sizes, weights=sizes) * values.var()
        by_size = of_one_unit / sizes
        if self.metric.range == (0, 1):
            is_extreme = ~((values > 0) & (values < 1) & (variances > 0))  # it gets half a row of each kind
            shares = np.where(is_extreme, (values * sizes + 0.5) / (sizes + 1), values)
            spreads, self._is_logit = shares * (1 - shares), True
            of_logits = np.where(is_extreme, spreads / (sizes + 1), variances) / spreads**2
            self.model = RandomEffects(special.logit(shares), of_logits)
        elif by_size.all():
            self.model = RandomEffects(values, np.where(variances > 0, variances, by_size))
        if self.model and by_size.all():
            # A small site's own variance moves with its score, so weighting by it pulls the mean to one side.
            plain = RandomEffects(values, by_size)
            mean = special.expit(self.model.mean) if self._is_logit else self.model.mean
            if abs(mean - plain.mean) > _MOST_BIAS * math.sqrt(plain.variance):
                self.model, self.is_by_size, self._is_logit = plain, True, False

    def interval(self, level: float, is_of_new_site: bool) -> Interval:
        check_confidence_level(level)
        if is_of_new_site and not self._are_sites_new:
            raise ValueError(_TRAINED_ON)
        if self.model is None and self.n_sites > 1:
            raise ValueError(f"{self.metric.title} does not vary within or between the sites, so it has no interval.")
        if self.model is None or (is_of_new_site and self.n_sites < _FEW_SITES):
            what = "An interval for a new site needs three" if is_of_new_site else "Pooling needs two"
            raise ValueError(
                f"{what} or more sites that can be scored, and for {self.metric.title} there are {self.n_sites}. Test "
                "at more sites, or report each site's own interval."
            )
        bounds = self.model.bounds_of_new_site(level) if is_of_new_site else self.model.bounds_of_mean(level)
        scaled, sign = np.array([self.model.mean, *bounds]), self.metric.sign
        mean, low, high = (special.expit(scaled) if self._is_logit else scaled.clip(*self.metric.range)).tolist()
        method = "tau_mixture" if is_of_new_site else "hartung_knapp"
        return signed_interval(sign, sign * mean, low, high, level, method)

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        """Those of the two 95% intervals that there are enough sites for."""
        names = ["pooled", "a new site"][: min(self.n_sites - 1, 1 + self._are_sites_new) if self.model else 0]
        return {name: self.interval(0.95, name != "pooled") for name in names}

    @property
    def spread(self) -> tuple[float, float]:
        """Tau and I squared."""
        return (math.sqrt(self.model.tau_squared), self.model.i_squared) if self.model else (math.nan, math.nan)

    def cells(self) -> list[str]:
        cells = [wording.interval_cell(one, self.metric.sign) for one in self.intervals.values()]
        tau, share = self.spread
        spread = [format_estimate(tau) + (" (logit)" if self._is_logit else ""), f"{share:.0%}"] if cells else ["-"] * 2
        return [*cells, *["-"] * (2 - len(cells)), *spread]


@dataclass(frozen=True, eq=False, repr=False)
class SitesResult(Breakdown, kind="sites"):
    """Each site's score, their mean and a new site's range, from :meth:`Evaluation.by_site`.

    ``to_frame()`` has each site's rows, events, scores and intervals. Its columns ``<metric>_tau`` and ``<metric>_i2``
    are the same in every row: the standard deviation between the sites, on the logit scale where the printed table
    says so, and the share of a typical site's variance that is not chance.
    """

    _run_notes: tuple[Note, ...]
    _are_sites_trained_on: bool

    @cached_property
    def _pools(self) -> dict[str, _Pool]:
        return {name: _Pool(self._by_label(name), not self._are_sites_trained_on) for name in self._first._scores}

    def _pool(self, metric: str | None) -> _Pool:
        return self._pools[self._first._metric(metric).metric.name]

    def pooled(self, metric: str | None = None, *, confidence_level: float = 0.95) -> Interval:
        """Return the score of an average site, by a random-effects meta-analysis.

        Parameters
        ----------
        metric : str, optional
            One of the result's metrics; by default the main one.
        confidence_level : float, default=0.95
            The coverage aimed at.

        Returns
        -------
        Interval
            Signed like the score.
        """
        return self._pool(metric).interval(confidence_level, is_of_new_site=False)

    def new_site(self, metric: str | None = None, *, confidence_level: float = 0.95) -> Interval:
        """Return the range in which the true score at one more site like these is expected.

        It needs three sites, and models that were not trained on the sites at which they were tested.

        Parameters
        ----------
        metric, confidence_level
            As in :meth:`pooled`.

        Returns
        -------
        Interval
            A prediction interval around the pooled score, signed like it.
        """
        return self._pool(metric).interval(confidence_level, is_of_new_site=True)

    @property
    def notes(self) -> tuple[Note, ...]:
        """The sites that were left out of the pooling, and what limits it. Each site's own are in its evaluation."""
        notes = list(self._run_notes)
        for alike in group_by((pool for pool in self._pools.values() if pool.left_out), lambda pool: (*pool.left_out,)):
            message = (
                f"The pooling of {join_words(pool.metric.title for pool in alike)} leaves out "
                f"{join_words(map(shown_name, alike[0].left_out), 1000)}, with too few counted rows, subjects or "
                "events for a score and its variance."
            )
            notes.append(Note("site_not_pooled", message))
        if by_size := [pool.metric.title for pool in self._pools.values() if pool.is_by_size]:
            message = (
                f"For {join_words(by_size)}, the sites' own variances move with their scores and would bias the mean. "
                "So the scores were pooled as they are, with variances that follow the sites' sizes."
            )
            notes.append(Note("pooled_by_size", message))
        in_pieces = [
            pool.metric.title
            for name, pool in self._pools.items()
            if pool.metric.is_ranking and pool.metric.traits.has_positive_class
            if any(
                one.aggregation.scores_parts and max(one.rows.repeat_sizes) > 1 for one in self._by_label(name).values()
            )
        ]
        if in_pieces:
            message = (
                f"For {join_words(in_pieces)}, a site's score is a mean over its pieces in the test parts. On small "
                "pieces that is biased, and pooling the sites keeps the bias. Use fewer folds, ROC AUC or a mean loss."
            )
            notes.append(Note("not_pooled", message))
        if self._are_sites_trained_on:
            notes.append(Note("sites_in_training", _TRAINED_ON))
        return tuple(notes)

    def _frame(self) -> list[dict[str, Any]]:
        spreads = {
            f"{name}_{what}": value
            for name, pool in self._pools.items()
            for what, value in zip(("tau", "i2"), pool.spread, strict=True)
        }
        return [row | spreads for row in self._rows("site")]

    def _verdict(self) -> str:
        pool = self._pool(None)
        if not pool.intervals:
            return (
                f"{pool.metric.title} cannot be pooled: that takes two sites that can be scored, and scores that vary."
            )
        text = f"Over {pool.n_sites} sites, {pool.metric.title} is {pool.cells()[0]} on average"
        if self._are_sites_trained_on:
            return f"{text}."
        if pool.n_sites < _FEW_SITES:
            return f"{text}; what a new site can expect takes three or more."
        _, low, high = format_alike(*wording.unsigned(pool.intervals["a new site"], pool.metric.sign))
        return f"{text}; a new site like these can expect {low} to {high}."

    def _summary(self) -> list[Block]:
        table, by_metric = self._table(), [pool.cells() for pool in self._pools.values()]
        blanks = [""] * (len(table.header) - len(by_metric) - 1)
        names = ["pooled", "a new site", "tau", "I²"]
        rows = [[name, *blanks, *cells] for name, *cells in zip(names, *by_metric, strict=True)]
        if self._are_sites_trained_on:
            del rows[1]
        key = "tau is the standard deviation between the sites, and I² the share of their spread that is not chance."
        return [
            self._headline,
            TextTable(table.header, table.rows + rows),
            "",
            self._verdict(),
            f"{key} {wording.events_in_words(list(self._first._scores.values()))}".rstrip(),
        ]

    def _methods(self) -> Iterator[str]:
        yield f"The same test predictions were evaluated apart for the sites {self._sizes_in_words()}."
        yield (
            "The sites' scores were pooled by a random-effects meta-analysis, on the logit scale for a metric "
            "between 0 and 1, by restricted maximum likelihood, with Hartung and Knapp's (2001) interval and its "
            "factor kept at 1 or more."
        )
        if not self._are_sites_trained_on:
            yield (
                "The 95% prediction interval for a new site mixes normal distributions over the confidence "
                "distribution of the variance between sites, after Nagashima, Noma and Furukawa (2019)."
            )
        yield from (note.message for note in self.notes if note.code in ("site_not_pooled", "pooled_by_size"))
