"""Several estimators on the same splits, and whether they differ."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import rankdata

from .._analyses.margins import EquivalenceResult, equivalence_of
from .._analyses.sample_size import SampleSizeResult, size_for_power
from .._data.arrays import Table, group_by
from .._inference.pairs import PairResult, Settings, check_comparable, find_pair, pairs_to_test, run_test, run_tests
from .._inference.tests import FITTED_MODELS, PAIR_TESTS, RETIRED_TESTS, PairTest
from .._inference.variances import estimate_by
from .._inference.variances.splits import split_values
from .._io.archive import FORMAT_VERSION
from .._io.documents import dump_fields, dump_notes, load_fields, load_notes
from .._io.upgrades import upgraded, was_widened
from .._report import methods, wording
from .._report.format import PARAGRAPH, Block, TextTable, format_level, format_pvalue, join_words
from .._report.tuning import choices, final_choice, tuning_sentences
from .._scoring.predictions import Note, Predictions
from .._scoring.scores import Scores
from .._validation import check_confidence_level, check_name, quietly
from ..stats import BayesianResult
from ..stats._folds import posterior
from ..stats._types import CORRECTIONS, merge_ties
from .base import Result
from .evaluation import Evaluation
from .pairing import check_same_group_names, in_one_way, on_common_rows, with_metric

_MOST_PAIRS_IN_WORDS = 15
_MOST_WITH_PAIRS = 6  # more estimators print their ranks
_SETTINGS = "metric test baseline correction confidence_level is_widened adjustment"
_PAIR = "a b difference low high statistic pvalue adjusted_pvalue method df adjusted_low adjusted_high"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result, kind="comparison"):
    """The evaluations of several estimators on matched splits, with a test of each pair. Print it for a summary.

    It comes from :func:`compare_estimators`, :func:`compare_evaluations` or :func:`load_result`. ``to_frame()`` has
    a row for each estimator. For the tests, use ``pandas.DataFrame(comparison.pairs)``.

    Attributes
    ----------
    pairs : tuple
        For each tested pair: ``a``, ``b``, ``difference`` (``a`` minus ``b``; positive favours ``a``), its unadjusted
        bounds ``low`` and ``high``, ``statistic``, ``pvalue``, ``method`` and ``df``; and, adjusted for the number of
        pairs, ``adjusted_pvalue``, ``adjusted_low`` and ``adjusted_high``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_evalplus import compare_estimators
    >>> comparison = compare_estimators({"nb": GaussianNB(), "guess": DummyClassifier()}, *load_iris(return_X_y=True))
    >>> comparison.retest(metric="uar").pair("nb", "guess").pvalue < 0.001
    True
    """

    _evaluations: dict[str, Evaluation]
    _settings: Settings
    pairs: tuple[PairResult, ...]
    _test_notes: tuple[Note, ...]
    _estimators: dict[str, Any]

    @property
    def evaluations(self) -> dict[str, Evaluation]:
        """Each estimator's evaluation, by name."""
        return dict(self._evaluations)

    @property
    def estimators(self) -> dict[str, Any]:
        """The final models, tuned and refitted on all rows, by name; empty without ``refit=True``."""
        return dict(self._estimators)

    @property
    def best_params(self) -> dict[str, dict[str, Any]]:
        """The parameters that the final tuning chose for each of those models; empty without ``refit=True``."""
        chosen = {name: one._predictions.final_params for name, one in self._evaluations.items()}
        return {name: dict(params) for name, params in chosen.items() if params is not None}

    @property
    def correction(self) -> str | None:
        """The adjustment that was applied for the number of pairs, as ``correction=`` takes it."""
        return self._settings.adjustment

    @property
    def notes(self) -> tuple[Note, ...]:
        """The notes on the tests, then those of the evaluations, with the estimators that they concern."""
        notes = {name: one.notes for name, one in self._evaluations.items()}
        dummies = {name for name, one in self._evaluations.items() if (log := one._predictions.log) and log.is_dummy}
        wins = wording.wins_in(self.pairs, self._level, list(map(self._lead, self.pairs)))
        for name in dummies | {winner for winner, loser in wins if loser in dummies}:  # the comparison settles that
            notes[name] = tuple(note for note in notes[name] if note.code != "no_better_than_constant")
        return self._test_notes + wording.gathered_notes(notes)

    @property
    def ranks(self) -> Table:
        """Columns ``name``, ``score``, ``rank``, and ``low`` and ``high``, which bound the true rank. Best first.

        The bounds hold for all estimators together. They come from adjusted tests of all pairs: the comparison's own,
        unless it has a baseline or an adjustment that does not control the chance of any false alarm.
        """
        names, (pairs, _), level = self._ranked(), self._of_all_pairs, self._level
        wins = wording.wins_in(pairs, level, list(map(self._lead, pairs)))
        winners, losers = (Counter(win[side] for win in wins) for side in (0, 1))
        scores = np.array([self._table[name][0].estimate for name in names])
        return {
            "name": names,
            "score": scores,
            "rank": rankdata(merge_ties(-np.nan_to_num(scores, nan=-1e300), 1e-12 * np.abs(scores)), "min").astype(int),
            "low": np.array([1 + losers[name] for name in names]),
            "high": np.array([len(names) - winners[name] for name in names]),
        }

    @cached_property
    def _of_all_pairs(self) -> tuple[tuple[PairResult, ...], str | None]:
        """The tests behind the ranks, and their adjustment."""
        if self._settings.baseline is None and self.correction in ("tukey", "holm", "bonferroni"):
            return self.pairs, self.correction
        with quietly():
            pairs, _, settings = run_tests(self._paired, replace(self._settings, baseline=None, correction="auto"))
        return pairs, settings.adjustment

    @cached_property
    def _paired(self) -> dict[str, Scores]:
        """The scores that are tested, on common rows. The evaluations themselves keep their own tables' lines."""
        return on_common_rows({name: one._metric(self._settings.metric) for name, one in self._evaluations.items()})

    def _scores(self, name: str) -> Scores:
        check_name("estimator", name, list(self._evaluations))
        return self._paired[name]

    def _both(self, a: str, b: str) -> tuple[Scores, Scores]:
        if a == b:
            raise ValueError(f"Name two different estimators; got {a!r} twice.")
        return self._scores(a), self._scores(b)

    def pair(self, a: str, b: str) -> PairResult:
        """Return the test of ``a`` minus ``b``, in either order.

        Parameters
        ----------
        a, b : str
            The names of the two estimators.

        Returns
        -------
        PairResult
            With the members that ``Comparison.pairs`` lists.
        """
        self._both(a, b)
        found = find_pair(self.pairs, a, b)
        if found.a == a:
            return found
        if self._test.is_directed:
            return found._turned(-found.statistic)
        return found._turned(run_test(found.method, (a, b), self._paired)[0].statistic)

    def retest(self, test: str | None = None, metric: Any = None) -> "Comparison":
        """Return the comparison under another test or metric, with no refit. What is left out stays as it was.

        A metric that was not computed is scored from the stored predictions; the tuning stays that of the run.

        Parameters
        ----------
        test : str, optional
            A test that :func:`compare_estimators` knows.
        metric : str or scorer, optional
            The metric to test.

        Returns
        -------
        Comparison
            A new comparison of the same predictions.
        """
        settings = self._settings
        if test is None and metric is None:
            return self
        metric = settings.metric if metric is None else metric
        return compare(self._evaluations, metric, replace(settings, test=test or settings.test), self._estimators)

    def by_group(self, combine: str = "mean") -> "Comparison":
        """Compare one decision for each group, such as a speaker or a patient. Nothing is refitted.

        Parameters
        ----------
        combine : {"mean", "vote"}, default="mean"
            As in :meth:`Evaluation.by_group`.

        Returns
        -------
        Comparison
            With the groups as its rows.
        """
        evaluations = {name: one.by_group(combine) for name, one in self._evaluations.items()}
        check_same_group_names({name: one._predictions for name, one in self._evaluations.items()})
        return compare(evaluations, self._settings.metric, self._settings, self._estimators)

    def bayesian(self, a: str, b: str, *, rope: float) -> BayesianResult:
        """Return the probabilities that ``a`` is better than ``b``, worse, or within ``rope`` of it.

        It uses the variance of this comparison's test. If that is an exact or a rank test, it uses the guarded one.

        Parameters
        ----------
        a, b : str
            The names of the two estimators.
        rope : float
            The half-width of the region of practical equivalence, in the metric's units.

        Returns
        -------
        BayesianResult
            With ``p_better``, ``p_equivalent`` and ``p_worse``.
        """
        first, _ = self._both(a, b)
        if self._test.source == "seeds":
            raise ValueError("The Bayesian test does not allow for training seeds. Use equivalence() instead.")
        if first.predictions.design.kind == "holdout":
            raise ValueError("The Bayesian test needs the scores of several splits, and a holdout has one.")
        method = _today(self.pairs[0].method) if self._test.source else "guarded_t"
        result, notes = run_test(method, (a, b), self._paired)
        if math.isnan(result.standard_error) or (first.mixes_scales and math.isnan(self.pairs[0].pvalue)):
            raise ValueError((notes or self._test_notes)[-1].message)
        return posterior(result, rope)

    def equivalence(self, a: str, b: str, *, margin: float) -> EquivalenceResult:
        """Test whether ``a`` is no worse than ``b``, and whether it is as good, to within a margin.

        The verdicts are read off the pair's own interval, ``pair(a, b).low`` to ``.high``.

        Parameters
        ----------
        a : str
            The name of the estimator that is to be shown good enough.
        b : str
            The name of the one that it is measured against.
        margin : float
            The largest difference that does not matter, in the metric's units. Choose it before seeing the results.

        Returns
        -------
        EquivalenceResult
            With ``is_noninferior`` and ``is_equivalent``, and their one-sided p-values.
        """
        return equivalence_of(self, a, b, margin)

    def sample_size(self, a: str, b: str, *, difference: float, power: float = 0.8) -> SampleSizeResult:
        """Return how large a new test set must be to detect a difference between these two fitted models.

        Parameters
        ----------
        a, b : str
            The names of the two estimators.
        difference : float
            The true difference to detect, in the metric's units.
        power : float, default=0.8
            The chance of detecting it, by a two-sided test of this pair alone at the comparison's level.

        Returns
        -------
        SampleSizeResult
            With ``n`` rows, or groups if there are groups, and the range ``low`` to ``high`` that the pilot allows.
        """
        first, second = self._both(a, b)
        return size_for_power((a, b), first, second, difference, power, self._level)

    def _metric_names(self) -> list[str]:
        """Return the names of the metrics that mean the same in every evaluation, the tested one first."""
        first, *others = self._evaluations.values()
        shared = [
            name
            for name, one in first._scores.items()
            if all(name in other._scores and other._scores[name].measures_like(one) for other in others)
        ]
        return list(dict.fromkeys([self._settings.metric, *shared]))

    @cached_property
    def _table(self) -> dict[str, list[Scores]]:
        """Each estimator's scores on the metrics that all of them share, the tested one first."""
        metrics = self._metric_names()
        return {name: list(map(one._metric, metrics)) for name, one in self._evaluations.items()}

    @property
    def _level(self) -> float:
        return self._settings.confidence_level

    @property
    def _test(self) -> PairTest:
        name, more = RETIRED_TESTS.get(self.pairs[0].method, (self.pairs[0].method, ""))
        return replace(
            PAIR_TESTS[name], title=PAIR_TESTS[name].title + more, full_title=PAIR_TESTS[name].in_full + more
        )

    @property
    def _all_predictions(self) -> list[Predictions]:
        return [tested.predictions for tested, *_ in self._table.values()]

    @property
    def _all_scores(self) -> list[Scores]:
        return [one for scores in self._table.values() for one in scores]

    def _ranked(self) -> list[str]:
        return sorted(self._table, key=lambda name: -np.nan_to_num(self._table[name][0].estimate, nan=-np.inf))

    def _ordered_pairs(self) -> list[PairResult]:
        rank = {name: position for position, name in enumerate(self._ranked())}
        return sorted(self.pairs, key=lambda pair: sorted([rank[pair.a], rank[pair.b]]))

    def _subject(self) -> str:
        subject = self._test.compares
        if self._all_predictions[0].design.is_ordered and self._test.source == "influence":
            return wording.IN_TIME
        if self._all_predictions[0].design.kind == "holdout" and subject == PairTest.compares:
            return FITTED_MODELS
        return wording.with_tuning(subject, self._all_predictions) if subject == PairTest.compares else subject

    def _lead(self, pair: PairResult) -> float:
        if self._test.lead is None or np.isnan(pair.pvalue):
            return pair.difference
        return self._test.lead(split_values(self._paired[pair.a]), split_values(self._paired[pair.b]))

    def _choices(self) -> Iterator[str]:
        """Yield each estimator's choices of family or threshold, which a table would hide, and its final ones."""
        for name, predictions in zip(self._table, self._all_predictions, strict=True):
            if predictions.log and (predictions.log.families or predictions.log.threshold_aim):
                yield f"{name}: {' '.join(choices(predictions))}"
            else:
                yield from (f"{name}: {line}" for line in final_choice(predictions))

    @property
    def _shows_ranks(self) -> bool:
        return len(self._table) > _MOST_WITH_PAIRS and self._settings.baseline is None

    def _verdict(self) -> str:
        level, pairs, best = self._level, self._ordered_pairs(), self._all_scores[0]
        if best.mixes_scales:
            return f'No verdict: pooled {best.metric.title} can differ between equal models. Use aggregate="auto".'
        if not self._shows_ranks or all(math.isnan(pair.pvalue) for pair in pairs):
            return wording.verdict(pairs, level, [self._lead(pair) for pair in pairs])
        ranks = self.ranks
        leaders = [name for name, low in zip(ranks["name"], ranks["low"], strict=True) if low == 1]
        if len(leaders) == 1 and ranks["high"][0] == 1:
            return f"At p < {1 - level:.3g}: {leaders[0]} is better than all others."
        if len(leaders) == 1:
            return f"At p < {1 - level:.3g}: only {leaders[0]} is beaten by no other."
        return (
            f"Any of {join_words(leaders)} may be the best: at p < {1 - level:.3g}, no other is shown to beat them, "
            f"given how much each varies."
        )

    def _summary(self) -> list[Block]:
        settings, level = self._settings, self._level
        ranked, pairs = self._ranked(), self._ordered_pairs()
        best = self._table[ranked[0]]
        header = ["", *(f"{wording.directed_title(one.metric)} [{format_level(level)} CI]" for one in best)]
        rows = [[name, *(wording.score_cell(one, level) for one in self._table[name])] for name in ranked]
        title = f"{best[0].metric.title}, {self._test.title}"
        if self._shows_ranks:
            cells = map("{} [{}, {}]".format, *(self.ranks[name] for name in ("rank", "low", "high")))
            rows = [[*row, cell] for row, cell in zip(rows, cells, strict=True)]
            tables = [TextTable([*header, f"rank [{format_level(level)} CI]"], rows)]
            remark = f"Ranks: {title}{wording.adjustment(self._of_all_pairs[1], len(pairs))}."
        else:
            title += wording.adjustment(settings.adjustment, len(pairs))
            keep_order, remark = settings.baseline is not None, wording.disagreement(pairs, level)
            tables = [TextTable(header, rows), wording.pair_table(title, pairs, best[0].metric.sign, level, keep_order)]
        return [
            wording.headline(self._all_predictions),
            *tables,
            "",
            self._verdict(),
            f"The test compares {self._subject()}. {remark}".rstrip(),
            *[wording.about_intervals(self._all_predictions)] * (self._subject() != wording.IN_TIME),
            *wording.windows_won({name: self._paired[name] for name in ranked}),
            *filter(None, [self._sources_of_doubt()]),
            *wording.pooling_lines({name: self._table[name] for name in ranked}),
            *self._choices(),
        ]

    def _sources_of_doubt(self) -> str:
        if self._test.source != "seeds":
            return ""
        tested = (pair for pair in self._ordered_pairs() if not math.isnan(pair.pvalue))
        estimates = (estimate_by("seeds", self._scores(pair.a), self._scores(pair.b)) for pair in tested)
        return wording.sources_of_doubt([one.share_from_seeds for one in estimates], self._all_predictions[0].unit_word)

    def _frame(self) -> Iterator[dict[str, Any]]:
        for name, scores in self._table.items():
            row: dict[str, Any] = {"estimator": name, **wording.score_columns(scores, self._level)}
            if log := scores[0].predictions.log:
                row |= {"fit_time": log.fit_times.mean(), "predict_time": log.predict_times.mean()}
            yield row

    def _methods(self) -> list[str]:
        settings, all_predictions = self._settings, self._all_predictions
        first = [min(own, key=lambda one: math.isnan(one.estimate)) for own in zip(*self._table.values(), strict=True)]
        place = "the same test set" if all_predictions[0].design.kind == "holdout" else "identical splits"
        sentences = [
            f"We compared {join_words(self._table, most=100)} on {place}.",
            methods.data_sentence(wording.leading(all_predictions)),
            f"Performance was estimated {methods.splits_in_words(wording.leading(all_predictions))}{PARAGRAPH}",
        ]
        named = zip(self._table, all_predictions, strict=True)
        for alike in group_by(named, lambda one: one[0] if one[1].log else len(one[1].design.seeds)):
            names = join_words((name for name, _ in alike), most=100)
            sentences += tuning_sentences(f"Each of {names}" if len(alike) > 1 else names, alike[0][1])
        sentences += [
            methods.scores_sentences(first, settings.confidence_level, self._all_scores),
            f"{PARAGRAPH}Differences in {first[0].metric.title} were tested with the two-sided {self._test.in_full}, "
            f"which compares {self._subject()}.",
            self._beside_corrected_t(),
        ]
        if any(note.code == "single_seed" for note in self._test_notes):
            sentences.append("A single training run was taken to vary with its seed as the other system did.")
            if sum(not predictions.design.seeds for predictions in all_predictions) > 1:
                sentences.append("Two single runs were compared as fitted models, over the test rows alone.")
        if settings.is_widened:
            sentences.append("Its variance was widened to allow for chance in the sample's class shares.")
        sentences += [
            methods.adjustment_sentence(settings.adjustment, self.pairs, settings.baseline),
            f"Each rank was bounded by the numbers of significantly better and worse models, by "
            f"{CORRECTIONS[self._of_all_pairs[1]]}-adjusted tests (Mogstad, Romano, Shaikh and Wilhelm, 2024)."
            if self._shows_ranks
            else "",
            methods.versions_sentence([predictions.versions for predictions in all_predictions]),
        ]
        return sentences

    def _beside_corrected_t(self) -> str:
        """Return the p-values of a default test on folds, which is our own, beside those of the published test."""
        is_ours = self._test.source in ("influence", "guarded")
        pairs = [pair for pair in self._ordered_pairs() if not math.isnan(pair.pvalue)]
        if not (is_ours and pairs) or self._all_predictions[0].design.kind in ("holdout", "time_series"):
            return ""
        cells = []
        for pair in pairs[:_MOST_PAIRS_IN_WORDS]:
            corrected = run_test("corrected_t", (pair.a, pair.b), self._paired)[0]
            cells.append(f"{pair.a} against {pair.b}, {format_pvalue(pair.pvalue)} ({format_pvalue(corrected.pvalue)})")
        which = f" of the {len(cells)} leading pairs" if len(cells) < len(pairs) else ""
        return (
            f"The unadjusted p-values{which}, with those of Nadeau and Bengio's (2003) corrected t-test in brackets, "
            f"were: {'; '.join(cells)}."
        )

    def _dump_tests(self) -> dict[str, Any]:
        return {
            "settings": dump_fields(self._settings, _SETTINGS),
            "pairs": [dump_fields(pair, _PAIR) for pair in self.pairs],
            "notes": dump_notes(self._test_notes),
        }

    def _document(self) -> dict[str, Any]:
        evaluations = [{"name": name, **one._document()} for name, one in self._evaluations.items()]
        return {"evaluations": evaluations, **self._dump_tests()}

    @classmethod
    def _from_document(cls, document: Mapping[str, Any]) -> "Comparison":
        settings = Settings(**load_fields(document["settings"], _SETTINGS))
        return cls(
            {entry["name"]: Evaluation._from_document(entry) for entry in document["evaluations"]},
            replace(settings, test=_today(settings.test)),
            tuple(PairResult(**load_fields(pair, _PAIR)) for pair in document["pairs"]),
            load_notes(document["notes"]),
            document.get("estimators", {}),
        )

    def __getstate__(self) -> dict[str, Any]:
        evaluations = [{"name": name, **one.__getstate__()} for name, one in self._evaluations.items()]
        document = {"evaluations": evaluations, **self._dump_tests(), "estimators": self._estimators}
        return {"kind": self._kind, "version": FORMAT_VERSION, **document}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "version" in state:
            state = vars(self._from_document(upgraded(state)))
        else:  # release 0.1.0 pickled the fields
            old = state["_settings"]
            is_widened = was_widened([note.code for note in state["_test_notes"]])
            state = {**state, "_settings": replace(old, is_widened=is_widened, adjustment=old.correction)}
        vars(self).update(state)

    def __repr__(self) -> str:
        scores = (f"{name} {wording.score_cell(self._table[name][0], self._level)}" for name in self._ranked())
        return f"<Comparison by {self._all_scores[0].metric.title}: {join_words(scores)}>"


def _today(test: str) -> str:
    return RETIRED_TESTS.get(test, (test,))[0]


def compare(
    evaluations: Mapping[str, Evaluation], metric: Any, settings: Settings, estimators: Mapping[str, Any]
) -> Comparison:
    """Test the pairs on ``metric``, which replaces that of ``settings``."""
    check_confidence_level(settings.confidence_level)
    pairs_to_test(list(evaluations), settings.baseline, settings.correction)
    evaluations, name = with_metric(evaluations, metric)
    scores = on_common_rows({key: evaluation._metric(name) for key, evaluation in evaluations.items()})
    check_comparable(scores)
    shared = dict(zip(evaluations, in_one_way(list(evaluations.values()), name), strict=True))
    if any(shared[key]._metric(name) is not one._metric(name) for key, one in evaluations.items()):
        scores = on_common_rows({key: evaluation._metric(name) for key, evaluation in shared.items()})
    pairs, notes, settings = run_tests(scores, replace(settings, metric=name))
    return Comparison(shared, settings, pairs, tuple(notes), dict(estimators))
