"""Hand a prepared run to the engine, and make evaluations of its answers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from .._data.arrays import Array, Responses, n_columns, read_only
from .._engine.execute import Executor, open_executor
from .._engine.fitting.task import proven
from .._engine.plan import THE_MODEL, Context, Plan, Reply, TrainingSet
from .._estimators import last_step
from .._inference.variances.splits import slopes_from
from .._report.tuning import distribution_in_words, steps_in_words
from .._results.evaluation import Evaluation
from .._scoring.metric import Metric
from .._scoring.predictions import FitLog, Predictions, Tuning, library_versions
from .._scoring.rows import Outputs, join, take_responses
from .._scoring.scores import Scores, entries_of
from .._splitters._draw import OuterSplits, describe_splitter
from .._validation import is_integer, quietly, warn_caller
from .prepare import Run
from .procedure import Outcome, OuterTest, Procedure, nested_cv
from .run_notes import review_run, shortcut_rows, was_approximate
from .search import Search
from .tuner import warn_of_failures

_MOST_FORMS = 4


def run_all(run: Run) -> list[Outcome]:
    with started(run) as (executor, procedures):
        outcomes = run_together(procedures, executor)
    warn_of_failures({outcome.procedure.name: outcome.tuners for outcome in outcomes if outcome.inner})
    return outcomes


@contextmanager
def started(run: Run) -> Iterator[tuple[Executor, list[Procedure]]]:
    """Yield a started executor and the procedures, in which pipelines that failed their trial are fitted whole."""
    outer = run.procedures[0].outer
    is_unseeded = getattr(outer.cv, "shuffle", True) and getattr(outer.cv, "random_state", 0) is None
    if run.options.checkpoint is not None and is_unseeded:
        message = "cv has no random_state, so another run draws other splits and cannot resume from the checkpoint."
        warn_caller(UserWarning(message))
    metrics = {metric.slot: metric for one in run.procedures for metric in (*one.metrics, one.tuning_metric)}
    context = Context(run.feature_sets, run.data.target, run.metadata, metrics, run.options.share_work)
    train, test = outer.splits[0]
    procedures = [
        replace(one, candidates=proven(one.candidates, context, TrainingSet(train, one.variant), test))
        for one in run.procedures
    ]
    candidates = {candidate: one.variant.features for one in procedures for candidate in one.candidates}
    notices = dict.fromkeys(f"Note: {finding.message}\n" for own in run.findings for finding in own)
    with open_executor(context, candidates, run.options, "".join(notices)) as executor:
        yield executor, procedures


def run_together(procedures: Sequence[Procedure], executor: Executor, n_plans_to_follow: int = 0) -> list[Outcome]:
    plan = Plan(executor.options.share_work)
    # The refits share a round, and so their prefixes.
    is_early = all(one.inner is None or one.final_tuning_is_inner for one in procedures)
    return executor.run(plan, [nested_cv(one, plan, is_early) for one in procedures], n_plans_to_follow)


def collect(run: Run, outcomes: Sequence[Outcome]) -> dict[str, Evaluation]:
    """Return an evaluation of each outcome, by name. All outcomes must have the same outer splits."""
    return {one.procedure.name: evaluation_of(one, logged_predictions(one, run)) for one in outcomes}


def logged_predictions(outcome: Outcome, run: Run) -> Predictions:
    procedure = outcome.procedure
    notes, facts = review_run(outcome, run)
    replies = [test.on_test_rows for test in outcome.tests]
    first, fits = procedure.candidates[0], outcome.fits()
    rule = procedure.decision.threshold if procedure.decision else None
    shortcuts = shortcut_rows(procedure.candidates, fits, run.options.share_work)
    log = FitLog(
        best_params=[_chosen_params(procedure, outcome.winner(i), reply.chosen) for i, reply in enumerate(replies)],
        tuning=_tuning(outcome) if outcome.inner else None,
        fit_times=np.array([reply.fit_time for reply in replies]),
        predict_times=np.array([reply.predict_time for reply in replies]),
        n_fits=sum(fit.times_fitted for fit in fits),
        shortcuts=shortcuts,
        is_approximate=was_approximate(shortcuts),
        are_fits_weighted=any(name.endswith("sample_weight") for step in first.steps for name in step.arguments),
        n_features=n_columns(run.feature_sets[procedure.variant.features]),
        is_dummy=isinstance(last_step(first.estimator), DummyClassifier | DummyRegressor),
        models=_models_in_words(procedure, len(run.feature_sets)),
        stopped_at=[reply.stopped_at for reply in replies],
        calibration=procedure.search.calibration,
        threshold_aim=rule.in_words(procedure.target) if rule else "",
        is_shuffled=getattr(procedure.outer.cv, "shuffle", False) is True,
        final_params=_final_params(outcome),
        final_threshold=outcome.final.decision(outcome.final.winner).threshold if rule and outcome.final else None,
        **facts,
    )
    return replace(predictions_of(outcome, run), notes=notes, log=log)


def predictions_of(outcome: Outcome, run: Run) -> Predictions:
    procedure = outcome.procedure
    rule = procedure.decision.threshold if procedure.decision else None

    def decided(tests: Sequence[OuterTest]) -> list[Responses]:
        return [outcome.decided(split, test.on_test_rows.responses) for split, test in enumerate(tests)]

    return Predictions(
        estimator=procedure.name,
        target=procedure.target,
        sample_weight=run.data.sample_weight,
        splits=procedure.outer.splits,
        design=procedure.outer.design,
        aggregate=procedure.goals.aggregate,
        outputs=Outputs(decided(outcome.tests), decided(outcome.rebalanced_tests) or None, _on_all_rows(outcome)),
        versions=library_versions(),
        index=run.data.index,
        thresholds=np.array([tuner.decision(tuner.winner).threshold for tuner in outcome.inner]) if rule else None,
        threshold_class=rule.positive if rule else 1,
    )


def _on_all_rows(outcome: Outcome) -> list[Responses] | None:
    by_split = []
    for split, (test, request) in enumerate(zip(outcome.tests, outcome.procedure.training_requests, strict=False)):
        sides = test.fit.reply(request).responses, test.on_test_rows.responses
        if sides[0].keys() != sides[1].keys():
            return None
        rows = np.append(test.fit.train.rows.array(), outcome.procedure.outer.splits[split].test.array())
        by_split.append(outcome.decided(split, take_responses(join(sides), np.argsort(rows))))
    return by_split or None


def _chosen_params(procedure: Procedure, winner: int, by_own_search: dict[str, Any] | None) -> dict[str, Any]:
    """Return the winner's parameters, or its own choice if it is a search and the grid sets none."""
    settings = procedure.settings[winner]
    is_unset = len(settings) == (1 if procedure.search.has_families else 0)
    return {**settings, **by_own_search} if is_unset and by_own_search else settings


def _final_params(outcome: Outcome) -> dict[str, Any] | None:
    if outcome.final is None or outcome.refit is None:
        return None
    by_own_search = getattr(outcome.refit.reply(THE_MODEL).model, "best_params_", None)
    return dict(_chosen_params(outcome.procedure, outcome.final.winner, by_own_search))


def _models_in_words(procedure: Procedure, n_sets: int) -> dict[str, str]:
    """Return each family's steps in words, in each form that the grid gives them, or "" if the forms are many."""
    families, words = procedure.search.families, defaultdict(set)
    inputs = f", on feature set {procedure.variant.features + 1} of {n_sets}" if n_sets > 1 else ""
    for settings, candidate in zip(procedure.settings, procedure.candidates, strict=True):
        family = settings["family"] if procedure.search.has_families else ""
        words[family].add(steps_in_words(candidate.estimator, settings) + inputs)
    return {name: "; or ".join(sorted(words[name])) if len(words[name]) <= _MOST_FORMS else "" for name in families}


def _training_score(outcome: Outcome, split: int, metric: Metric) -> float:
    test = outcome.tests[split]
    if outcome.procedure.decision is None:
        return test.on_training_rows.score(metric)
    responses = outcome.decided(split, test.on_training_rows.responses)
    target = outcome.procedure.target
    return metric.score(target, target.labelled(test.fit.train.rows).array(), responses)


def _share_slopes(outcome: Outcome, metric: Metric) -> dict[str, Array]:
    """Return what inference will want of a scorer that it cannot call; nothing if the scorer failed on doubled rows."""
    by_split = (map(test.fit.reply, outcome.procedure.share_requests(i)) for i, test in enumerate(outcome.tests))
    scores = list(filter(None, ([reply.score(metric) for reply in replies] for replies in by_split)))
    return {"share_slopes": slopes_from(scores)} if scores and np.isfinite(scores).all(axis=1).any() else {}


def evaluation_of(outcome: Outcome, predictions: Predictions) -> Evaluation:
    procedure, tests = outcome.procedure, outcome.tests
    scores: dict[str, Scores] = {}
    for given in procedure.metrics:
        for metric in entries_of(given, predictions, tests[0].on_test_rows.scores.get(given.slot)):
            by_split = np.array([test.on_test_rows.score(metric) for test in tests]) if metric.needs_estimator else None
            scores[metric.name] = Scores.compute(predictions, metric, by_split)
            if scores[metric.name].metric.needs_estimator:
                scores[metric.name].derived.update(_share_slopes(outcome, metric))
            if procedure.goals.scores_training:
                training = read_only([_training_score(outcome, split, metric) for split in range(len(tests))])
                scores[metric.name] = replace(scores[metric.name], training=training)
    tuning = procedure.tuning_metric
    tuned = (name for name, one in scores.items() if one.metric.slot == tuning.slot and tuning.key in (None, name))
    main = next(tuned, "")
    predictions = predictions.with_tuning_metric(main, scores[main].metric.title if main else tuning.title)
    return Evaluation(predictions, scores, main or next(iter(scores)))


def _tuning(outcome: Outcome) -> Tuning:
    procedure, tuners = outcome.procedure, outcome.inner
    search, metric = procedure.search, procedure.tuning_metric

    def mean_over_inner_splits(read: Callable[[Reply], float]) -> Array:
        return np.array([tuner.table(read).mean(axis=1) for tuner in tuners])

    means = np.array([tuner.means for tuner in tuners])
    training = np.full_like(means, np.nan)
    if procedure.goals.scores_training:
        training = np.array([tuner.split_scores(metric, of_training=True).mean(axis=1) for tuner in tuners])
    with quietly():  # a score may be undefined or infinite on a part
        deviations = np.array([tuner.split_scores(metric).std(axis=1) for tuner in tuners])
    return Tuning(
        params=procedure.settings,
        is_sampled=len(procedure.settings) < search.size_of_space(),
        distributions={
            f"{family} {name}".lstrip(): words
            for family, own in search.families.items()
            for grid in (own._grids() if own.param_grid is not None else [])
            for name, values in grid.items()
            if (words := distribution_in_words(values))
        },
        metric=metric.name,
        title=metric.title,
        sign=metric.sign,
        inner=_inner_in_words(search, procedure.outer),
        selection="callable" if search.choose else search.selection,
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
    if is_integer(inner):
        return f"{inner} unshuffled inner folds"
    if inner is not None:
        return f"inner splits from {describe_splitter(inner)}"
    form = getattr(outer.cv, "inner", None)
    if form == "remaining" and outer.design.n_folds > 2:
        return "the other outer folds in turn"
    if form is None or form == "single":
        return "one validation part" if outer.design.kind == "holdout" or form else "the splitter's inner pairs"
    return f"{form if is_integer(form) else 2} inner folds"
