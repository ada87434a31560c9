"""How well does it do on average over sites, and what can a new site expect?"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from sklearn_evalplus._data import group_by
from sklearn_evalplus._store.scores import Scores

from .._format.numbers import format_estimate, join_words
from .._format.tables import Block, TextTable
from .._inference.defaults import default_estimates
from .._inference.estimate import Estimate
from .._inference.intervals import signed_interval
from .._names import shown_name
from .._report import wording
from .._store.predictions import Note
from .._validation import check_confidence_level
from ..stats._random_effects import RandomEffects
from ..stats._types import Interval
from .breakdown import Breakdown

_FEW_SITES = 3


class _Pool:
    """The sites' estimates of one metric, on the scale on which they are pooled."""

    def __init__(self, scores: Mapping[Any, Scores]) -> None:
        self.metric = next(iter(scores.values())).metric
        self._is_logit = self.metric.range == (0, 1)
        scaled = {label: self._scaled(one) for label, one in default_estimates(scores)[0].items()}
        used = {label: pair for label, pair in scaled.items() if 0 < pair[1] < math.inf}
        self.n_sites, self.left_out = len(used), [label for label in scores if label not in used]
        self.model = RandomEffects(*np.array(list(used.values())).T) if len(used) > 1 else None

    def _scaled(self, estimate: Estimate) -> tuple[float, float]:
        value, variance, n = estimate.sign * estimate.value, estimate.variance, estimate.most_rows
        if not self._is_logit:
            return value, variance
        if not (0 < value < 1 and variance > 0):  # leaving out a perfect site would bias the mean, so add half a row
            if not 0 < n < math.inf:
                return math.nan, math.nan
            value = (value * n + 0.5) / (n + 1)
            variance = value * (1 - value) / (n + 1)
        return special.logit(value), variance / (value * (1 - value)) ** 2

    def interval(self, level: float, is_of_new_site: bool) -> Interval:
        check_confidence_level(level)
        if self.model is None or (is_of_new_site and self.n_sites < _FEW_SITES):
            what = "An interval for a new site needs three" if is_of_new_site else "Pooling needs two"
            raise ValueError(
                f"{what} or more sites that can be scored, and for {self.metric.title} there are {self.n_sites}. Test "
                "at more sites, or report each site's own interval."
            )
        bounds = self.model.bounds_of_new_site(level) if is_of_new_site else self.model.bounds_of_mean(level)
        scaled, sign = np.array([self.model.mean, *bounds]), self.metric.sign
        mean, low, high = (special.expit(scaled) if self._is_logit else scaled.clip(*self.metric.range)).tolist()
        return signed_interval(
            sign, sign * mean, low, high, level, "tau_mixture" if is_of_new_site else "hartung_knapp"
        )

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        """Those of the two 95% intervals that there are enough sites for."""
        names = ["pooled", "a new site"][: max(self.n_sites - 1, 0)]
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
    """What :meth:`Evaluation.by_site` returns.

    ``to_frame()`` has each site's rows, events, scores and intervals. Its columns ``<metric>_tau`` and ``<metric>_i2``
    are the same in every row: the standard deviation between the sites, on the logit scale for a metric between 0 and
    1, and the share of a typical site's variance that is not chance.
    """

    _run_notes: tuple[Note, ...]
    _are_sites_trained_on: bool

    @cached_property
    def _pools(self) -> dict[str, _Pool]:
        return {name: _Pool(self._by_label(name)) for name in self._first._scores}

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
        """Return the range in which the true score at one more site like these is expected. It needs three sites.

        Parameters
        ----------
        metric : str, optional
            One of the result's metrics; by default the main one.
        confidence_level : float, default=0.95
            The coverage aimed at.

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
                f"{join_words(map(shown_name, alike[0].left_out), 1000)}, with too few rows, subjects or events for a "
                "score and its variance."
            )
            notes.append(Note("site_not_pooled", message))
        if self._are_sites_trained_on:
            message = (
                "The models were also trained on rows of the sites at which they were tested, so a site that gave no "
                "training rows may do worse. Evaluate with groups= as the sites, to leave whole sites out."
            )
            notes.append(Note("sites_in_training", message))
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
            return f"Fewer than two sites can be scored, so {pool.metric.title} cannot be pooled."
        text = f"Over {pool.n_sites} sites, {pool.metric.title} is {pool.cells()[0]} on average"
        if pool.n_sites < _FEW_SITES:
            return f"{text}; what a new site can expect takes three or more."
        return f"{text}; a new site like these can expect {pool.cells()[1].partition('[')[2][:-1].replace(',', ' to')}."

    def _summary(self) -> list[Block]:
        table, by_metric = self._table(), [pool.cells() for pool in self._pools.values()]
        blanks = [""] * (len(table.header) - len(by_metric) - 1)
        names = ["pooled", "a new site", "tau", "I²"]
        rows = [[name, *blanks, *cells] for name, *cells in zip(names, *by_metric, strict=True)]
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
            "between 0 "
            "and 1, by restricted maximum likelihood, with Hartung and Knapp's (2001) interval and its factor kept "
            "at 1 "
            "or more. The 95% prediction interval for a new site mixes normal distributions over the confidence "
            "distribution of the variance between sites, after Nagashima, Noma and Furukawa (2019)."
        )
        yield from (note.message for note in self.notes if note.code == "site_not_pooled")
