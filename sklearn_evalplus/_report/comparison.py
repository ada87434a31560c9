"""The printed summary, the table and the methods paragraph of a comparison."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._format.numbers import format_level, join_words
from .._format.tables import Block, TextTable
from .._inference.comparing import Settings
from .._inference.pairs import PairResult
from .._inference.tests import PAIR_TESTS, PairTest
from .._store.predictions import Predictions
from .._store.scores import Scores
from . import methods, wording
from .tuning import choices, tuning_sentences


@dataclass(frozen=True)
class ComparisonReport:
    """``scores`` has, for each estimator, the metrics that all of them share, the tested one first."""

    scores: Mapping[str, Sequence[Scores]]
    pairs: Sequence[PairResult]
    settings: Settings

    @property
    def test(self) -> PairTest:
        return PAIR_TESTS[self.pairs[0].method]

    @property
    def _all_predictions(self) -> list[Predictions]:
        return [tested.predictions for tested, *_ in self.scores.values()]

    def ranked(self) -> list[str]:
        return sorted(self.scores, key=lambda name: -np.nan_to_num(self.scores[name][0].estimate, nan=-np.inf))

    def ordered_pairs(self) -> list[PairResult]:
        rank = {name: position for position, name in enumerate(self.ranked())}
        return sorted(self.pairs, key=lambda pair: sorted([rank[pair.a], rank[pair.b]]))

    def _subject(self) -> str:
        subject = self.test.compares
        if self._all_predictions[0].design.kind == "holdout" and subject == PairTest.compares:
            return "these fitted models"
        return wording.with_tuning(subject, self._all_predictions) if subject == PairTest.compares else subject

    def _lead(self, pair: PairResult) -> float:
        if self.test.lead is None or np.isnan(pair.pvalue):
            return pair.difference
        return self.test.lead(self.scores[pair.a][0].split_values, self.scores[pair.b][0].split_values)

    def _choices(self) -> Iterator[str]:
        """Yield each estimator's choices of family or threshold, which a table of scores would hide."""
        for name, predictions in zip(self.scores, self._all_predictions, strict=True):
            if predictions.log and (predictions.log.families or predictions.log.threshold_aim):
                yield f"{name}: {' '.join(choices(predictions))}"

    def summary(self) -> list[Block]:
        settings, level = self.settings, self.settings.confidence_level
        ranked, pairs = self.ranked(), self.ordered_pairs()
        best = self.scores[ranked[0]]
        header = ["", *(f"{wording.directed_title(one.metric)} [{format_level(level)} CI]" for one in best)]
        rows = [[name, *(wording.score_cell(one, level) for one in self.scores[name])] for name in ranked]
        title = f"{best[0].metric.title}, {self.test.title}{wording.adjustment(settings.adjustment, len(pairs))}"
        verdict = wording.verdict(pairs, level, [self._lead(pair) for pair in pairs])
        if best[0].mixes_scales:
            verdict = (
                f'No verdict: pooled {best[0].metric.title} can differ between equal models. Use aggregate="auto".'
            )
        return [
            wording.headline(self._all_predictions),
            TextTable(header, rows),
            wording.pair_table(title, pairs, best[0].metric.sign, level, keep_order=settings.baseline is not None),
            "",
            verdict,
            f"The test compares {self._subject()}. {wording.disagreement(pairs, level)}".rstrip(),
            f"Scores: {wording.interval_names(best)}.",
            *self._choices(),
        ]

    def rows(self) -> Iterator[dict[str, Any]]:
        for name, scores in self.scores.items():
            row: dict[str, Any] = {"estimator": name, **wording.score_columns(scores, self.settings.confidence_level)}
            if log := scores[0].predictions.log:
                row |= {"fit_time": log.fit_times.mean(), "predict_time": log.predict_times.mean()}
            yield row

    def methods(self) -> list[str]:
        settings, first, all_predictions = self.settings, next(iter(self.scores.values())), self._all_predictions
        sentences = [
            f"We compared {join_words(self.scores, most=100)} on identical splits.",
            methods.data_sentence(wording.leading(all_predictions)),
            f"Performance was estimated {methods.splits_in_words(wording.leading(all_predictions))}",
        ]
        for name, predictions in zip(self.scores, all_predictions, strict=True):
            sentences += tuning_sentences(name, predictions)
        sentences += [
            methods.scores_sentences(first, settings.confidence_level),
            f"Differences in {first[0].metric.title} were tested with the two-sided {self.test.title}, which "
            f"compares {self._subject()}.",
        ]
        if settings.is_widened:
            sentences.append("Its variance was widened to allow for chance in the sample's class shares.")
        sentences += [
            methods.adjustment_sentence(settings.adjustment, self.pairs, settings.baseline),
            methods.versions_sentence([predictions.versions for predictions in all_predictions]),
        ]
        return sentences
