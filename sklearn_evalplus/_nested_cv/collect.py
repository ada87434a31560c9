"""From the engine's answers to an evaluation, with the notes that only the run can give."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier

from .._data import Dataset, n_columns, read_only
from .._estimators import last_step
from .._results.evaluation import Evaluation, entries_of
from .._scoring.pooling import quietly
from .._splitters._draw import OuterSplits, describe_splitter
from .._store.predictions import Record, Tuning, library_versions
from .._store.scores import Scored
from .._tuning.tuner import score_in
from .._validation import is_integer
from .procedure import Outcome
from .run_notes import run_notes
from .search import Recipe


def record_of(
    outcome: Outcome, recipe: Recipe, settings: list[dict[str, Any]], data: Dataset, outer: OuterSplits, copied: float
) -> Record:
    procedure = outcome.procedure
    answers = [tickets[0].answer for tickets in outcome.tests]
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
        n_fits=sum(fit.times_fitted for fit in outcome.fits()),
        notes=run_notes(outcome, data, copied),
        n_features=n_columns(data.X),
        versions=library_versions(),
        is_dummy=isinstance(last_step(procedure.candidates[0].estimator), DummyClassifier),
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
