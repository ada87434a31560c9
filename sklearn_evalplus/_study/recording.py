"""From the engine's answers to an evaluation, with the notes that only the run can give."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._data import Dataset, read_only
from .._engine.candidates import takes_groups
from .._engine.nesting import Outcome
from .._engine.search import score_in
from .._report.numbers import join_words
from .._results.evaluation import Evaluation, entries_of
from .._results.record import Note, Record, Tuning, library_versions
from .._results.scored import Scored
from .._scoring.pooling import quietly
from .._scoring.resolve import last_step
from .._splitters._draw import OuterSplits, describe_splitter
from .._validation import is_integer
from .recipes import Recipe

_MANY_COPIES = 0.1


def record_of(
    outcome: Outcome, recipe: Recipe, settings: list[dict[str, Any]], data: Dataset, outer: OuterSplits, copied: float
) -> Record:
    procedure = outcome.procedure
    answers = [tickets[0].answer for tickets in outcome.tests]
    notes = [*_on_estimator(recipe, data), *_on_tuning(outcome), *_on_rows(outcome, data, copied)]
    return Record(
        estimator=procedure.name,
        target=data.target,
        sample_weight=data.sample_weight,
        are_fits_weighted=any(
            name.endswith("sample_weight") for step in procedure.candidates[0].steps for name in step.arguments
        ),
        pairs=outer.pairs,
        design=outer.design,
        aggregate=procedure.aggregate,
        responses=[answer.responses for answer in answers],
        best_params=[settings[outcome.winner(split)] or answer.chosen or {} for split, answer in enumerate(answers)],
        tuning=_tuning(outcome, recipe, settings, outer) if outcome.inner else None,
        fit_times=np.array([answer.fit_time for answer in answers]),
        predict_times=np.array([answer.predict_time for answer in answers]),
        n_fits=sum(any(answer and answer.is_own_fit for answer in fit.answers.values()) for fit in outcome.fits()),
        notes=tuple(notes),
        versions=library_versions(),
    )


def evaluation_of(outcome: Outcome, record: Record) -> Evaluation:
    procedure = outcome.procedure
    scored: dict[str, Scored] = {}
    for given in procedure.metrics:
        for metric in entries_of(given, record, outcome.tests[0][0].answer.scores.get(given.slot)):
            live = (
                np.array([score_in(tickets[0].answer, metric) for tickets in outcome.tests]) if metric.is_live else None
            )
            scored[metric.name] = Scored.compute(record, metric, live)
            if procedure.scores_training:
                training = read_only([score_in(tickets[1].answer, metric) for tickets in outcome.tests])
                scored[metric.name] = replace(scored[metric.name], training=training)
    tuning = procedure.tuning_metric
    tuned = (name for name, one in scored.items() if one.metric.slot == tuning.slot and tuning.key in (None, name))
    main = next(tuned, "")
    if record.tuning is not None:
        record = replace(
            record,
            tuning=replace(record.tuning, metric=main, title=scored[main].metric.title if main else tuning.title),
        )
    return Evaluation(record, scored, main or next(iter(scored)))


def _tuning(outcome: Outcome, recipe: Recipe, settings: list[dict[str, Any]], outer: OuterSplits) -> Tuning:
    procedure, searches = outcome.procedure, [choice.search for choice in outcome.inner]
    metric = procedure.tuning_metric
    means = np.array([choice.means for choice in outcome.inner])
    training = np.full_like(means, np.nan)
    if procedure.scores_training:
        training = np.array(
            [s.table(partial(score_in, metric=metric), of_training=True).mean(axis=1) for s in searches]
        )
    with quietly():  # a score may be undefined or infinite on a part
        deviations = np.array([search.split_scores(metric).std(axis=1) for search in searches])
    return Tuning(
        params=settings,
        is_sampled=len(settings) < recipe.size_of_space(),
        metric=metric.name,
        title=metric.title,
        sign=metric.sign,
        inner=_inner_in_words(recipe, outer),
        selection=procedure.selection,
        merge_validation=procedure.merge_validation,
        winners=np.array([choice.winner for choice in outcome.inner]),
        means=means,
        deviations=deviations,
        train_means=training,
        fit_times=np.array([search.table(lambda answer: answer.fit_time).mean(axis=1) for search in searches]),
        predict_times=np.array([search.table(lambda answer: answer.predict_time).mean(axis=1) for search in searches]),
    )


def _inner_in_words(recipe: Recipe, outer: OuterSplits) -> str:
    inner = outer.resolve_inner(recipe.inner_cv)
    if inner is not None:
        return (
            f"{inner} unshuffled inner folds" if is_integer(inner) else f"inner splits from {describe_splitter(inner)}"
        )
    form = getattr(outer.cv, "inner", None)
    if form == "remaining" and outer.design.n_folds > 2:
        return "the other outer folds in turn"
    if form is None or form == "single":
        return "one validation part" if outer.design.kind == "holdout" or form else "the splitter's inner pairs"
    return f"{form if is_integer(form) else 2} inner folds"


def _on_estimator(recipe: Recipe, data: Dataset) -> Iterator[Note]:
    parts = recipe.parts()
    if any(isinstance(part, FrozenEstimator) for part in parts):
        yield Note(
            "frozen_estimator",
            "A FrozenEstimator is not refitted inside the splits. If it was fitted on any of these rows, the scores "
            "are too high: unfreeze it, or fit it on other data.",
        )
    final = last_step(recipe.estimator)
    blind = [
        type(part).__name__
        for part in parts
        if data.groups is not None and hasattr(part, "cv") and not (part is final and takes_groups(part))
    ]
    if blind:
        yield Note(
            "internal_cv_ignores_groups",
            f"{join_words(dict.fromkeys(blind))} cross-validates internally without the groups. The test scores are "
            "honest, but its own choices may be poor. Tune through param_grid instead, where that is possible.",
        )


def _on_tuning(outcome: Outcome) -> Iterator[Note]:
    if not outcome.inner:
        return
    procedure = outcome.procedure
    metric = procedure.tuning_metric
    reasons = [choice.search.pooled[metric.slot] for choice in outcome.choices if metric.slot in choice.search.pooled]
    if reasons and procedure.aggregate == "auto":
        yield Note(
            "pooled_tuning",
            f"In {len(reasons)} of {len(outcome.choices)} searches, candidates were ranked by {metric.title} on pooled "
            f"predictions, not by its mean over splits, because {reasons[0]}.",
        )
    failed = np.asarray(np.isnan([choice.means for choice in outcome.choices]).any(axis=0))
    if failed.any():
        cause = "".join(f" ({cause.splitlines()[0]})" for cause, _ in outcome.tuning_failures().most_common(1))
        yield Note(
            "failed_candidates",
            f"{failed.sum()} of {len(failed)} candidates failed or had no score at least once, and were not chosen "
            f"there{cause}. Fix them or take them out of the grid.",
        )


def _on_rows(outcome: Outcome, data: Dataset, copied: float) -> Iterator[Note]:
    target = data.target
    if target.n_classes:
        trains = {outcome.tested_on(split) for split in range(len(outcome.tests))}
        trains |= {pair.train for choice in outcome.choices for pair in choice.search.pairs}
        unseen = np.any([target.class_counts(train.array()) == 0 for train in trains], axis=0)
        if unseen.any():
            yield Note(
                "class_missing_from_training",
                f"Class {join_words(map(repr, target.classes[unseen].tolist()))} is missing from a training set, whose "
                "model gives it probability 0. Merge it with another class, or collect more rows of it.",
            )
    if copied >= _MANY_COPIES:
        yield Note(
            "duplicate_rows",
            f"{copied:.0%} of the test rows have an identical row in their training part. If those are copies of one "
            "record, the scores are too high: drop them, or keep them together with groups.",
        )
