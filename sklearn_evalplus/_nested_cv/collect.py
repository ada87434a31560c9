"""From the engine's answers to an evaluation, with the notes that only the run can give."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from sklearn.dummy import DummyClassifier

from .._data import Array, n_columns, read_only
from .._engine.plan import Reply
from .._estimators import last_step
from .._results.evaluation import Evaluation
from .._scoring.pooling import quietly
from .._splitters._draw import OuterSplits, describe_splitter
from .._store.predictions import FitLog, Predictions, Tuning, library_versions
from .._store.rescoring import entries_of
from .._store.scores import Scores
from .._validation import is_integer
from .duplicates import share_of_copied_rows
from .prepare import Run
from .procedure import Outcome
from .run_notes import review_run
from .search import Search
from .shortcut_table import shortcut_rows, was_approximate


def collect(run: Run, outcomes: Sequence[Outcome]) -> dict[str, Evaluation]:
    copied = cache(lambda outer: share_of_copied_rows(run.data, outer.splits))
    evaluations = {}
    for outcome in outcomes:
        predictions = predictions_of(outcome, run, copied(outcome.procedure.outer))
        evaluations[outcome.procedure.name] = evaluation_of(outcome, predictions)
    return evaluations


def predictions_of(outcome: Outcome, run: Run, share_copied: float) -> Predictions:
    procedure, data = outcome.procedure, run.data
    notes, facts = review_run(outcome, data, share_copied)
    replies = [test.on_test_rows for test in outcome.tests]
    first, fits = procedure.candidates[0], outcome.fits()
    shortcuts = shortcut_rows(procedure.candidates, fits, run.options.share_work)
    log = FitLog(
        best_params=[procedure.settings[outcome.winner(i)] or reply.chosen or {} for i, reply in enumerate(replies)],
        tuning=_tuning(outcome) if outcome.inner else None,
        fit_times=np.array([reply.fit_time for reply in replies]),
        predict_times=np.array([reply.predict_time for reply in replies]),
        n_fits=sum(fit.times_fitted for fit in fits),
        shortcuts=shortcuts,
        is_approximate=was_approximate(shortcuts),
        are_fits_weighted=any(name.endswith("sample_weight") for step in first.steps for name in step.arguments),
        n_features=n_columns(data.X),
        is_dummy=isinstance(last_step(first.estimator), DummyClassifier),
        **facts,
    )
    return Predictions(
        estimator=procedure.name,
        target=procedure.target,
        sample_weight=data.sample_weight,
        splits=procedure.outer.splits,
        design=procedure.outer.design,
        aggregate=procedure.goals.aggregate,
        responses=[reply.responses for reply in replies],
        versions=library_versions(),
        notes=notes,
        log=log,
        rebalanced=[test.on_test_rows.responses for test in outcome.rebalanced_tests] or None,
    )


def evaluation_of(outcome: Outcome, predictions: Predictions) -> Evaluation:
    procedure, tests = outcome.procedure, outcome.tests
    scores: dict[str, Scores] = {}
    for given in procedure.metrics:
        for metric in entries_of(given, predictions, tests[0].on_test_rows.scores.get(given.slot)):
            by_split = np.array([test.on_test_rows.score(metric) for test in tests]) if metric.needs_estimator else None
            scores[metric.name] = Scores.compute(predictions, metric, by_split)
            if procedure.goals.scores_training:
                training = read_only([test.on_training_rows.score(metric) for test in tests])
                scores[metric.name] = replace(scores[metric.name], training=training)
    tuning = procedure.tuning_metric
    tuned = (name for name, one in scores.items() if one.metric.slot == tuning.slot and tuning.key in (None, name))
    main = next(tuned, "")
    predictions = predictions.with_tuning_metric(main, scores[main].metric.title if main else tuning.title)
    return Evaluation(predictions, scores, main or next(iter(scores)))


def _tuning(outcome: Outcome) -> Tuning:
    procedure, tuners = outcome.procedure, outcome.inner
    search, metric = procedure.search, procedure.tuning_metric

    def mean_over_inner_splits(read: Callable[[Reply], float], of_training: bool = False) -> Array:
        return np.array([tuner.table(read, of_training=of_training).mean(axis=1) for tuner in tuners])

    means = np.array([tuner.means for tuner in tuners])
    training = np.full_like(means, np.nan)
    if procedure.goals.scores_training:
        training = mean_over_inner_splits(lambda reply: reply.score(metric), of_training=True)
    with quietly():  # a score may be undefined or infinite on a part
        deviations = np.array([tuner.split_scores(metric).std(axis=1) for tuner in tuners])
    return Tuning(
        params=procedure.settings,
        is_sampled=len(procedure.settings) < search.size_of_space(),
        metric=metric.name,
        title=metric.title,
        sign=metric.sign,
        inner=_inner_in_words(search, procedure.outer),
        selection=search.selection,
        merge_validation=search.merge_validation,
        winners=np.array([tuner.winner for tuner in tuners]),
        means=means,
        deviations=deviations,
        train_means=training,
        fit_times=mean_over_inner_splits(lambda reply: reply.fit_time),
        predict_times=mean_over_inner_splits(lambda reply: reply.predict_time),
    )


def _inner_in_words(search: Search, outer: OuterSplits) -> str:
    inner = outer.resolve_inner(search.inner_cv)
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
