"""Hand a prepared run to the engine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from .._engine.context import Context
from .._engine.execute import Executor, open_executor
from .._engine.novelty import proven
from .._engine.plan import Plan, TrainingSet
from .._validation import warn_caller
from .prepare import Run
from .procedure import Outcome, Procedure, nested_cv
from .tuner import warn_of_failures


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
    with open_executor(context, candidates, run.options) as executor:
        yield executor, procedures


def run_together(procedures: Sequence[Procedure], executor: Executor, n_plans_to_follow: int = 0) -> list[Outcome]:
    plan = Plan(executor.options.share_work)
    # The refits share a round, and so their prefixes.
    is_early = all(one.inner is None or one.final_tuning_is_inner for one in procedures)
    return executor.run(plan, [nested_cv(one, plan, is_early) for one in procedures], n_plans_to_follow)
