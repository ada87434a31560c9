"""A later release may give ``Pipeline`` a parameter that the sharing of its steps was not written for.

Left at its default it most likely changes nothing. Before a run relies on that, a trial compares shared fits with plain
ones.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._data.arrays import RowSet, group_by
from .._estimators import seeded
from .._scoring.stand_in import RESPONSE_METHODS
from .._validation import warn_caller
from .candidates import Candidate, CandidateBuilder
from .fitting.shortcuts._interface import agrees
from .fitting.task import run_task
from .fitting.walk import Task
from .plan import Context, Fit, Reply, Request, TrainingSet


def proven(candidates: Sequence[Candidate], context: Context, train: TrainingSet, test: RowSet) -> list[Candidate]:
    """Return the candidates, with a pipeline that has unknown parameters set to be fitted whole if it fails a trial."""
    refuted: set[tuple[str, ...]] = set()
    for alike in group_by((c for c in candidates if c.novelties), lambda candidate: candidate.novelties):
        siblings = max(group_by(alike, lambda candidate: tuple(step.sibling_key for step in candidate.steps)), key=len)
        if not _agrees_with_plain_fits(siblings, context, train, test):
            refuted.add(siblings[0].novelties)
            warn_caller(
                UserWarning(
                    f"This release of sklearn_evalplus does not know {', '.join(siblings[0].novelties)}, and shared "
                    f"fits gave other predictions than plain ones. The fits are made one by one, which is right but "
                    f"slower."
                )
            )
    whole = CandidateBuilder(share_work=False)
    return [whole.candidate(c.estimator, c.arguments) if c.novelties in refuted else c for c in candidates]


def _agrees_with_plain_fits(siblings: list[Candidate], context: Context, train: TrainingSet, test: RowSet) -> bool:
    estimators = [seeded(candidate.estimator, 0) for candidate in siblings]
    request = Request(test, stored=RESPONSE_METHODS[:3], must_be_exact=True)

    def replies(estimators: list[Any], share_work: bool) -> list[Reply]:
        builder = CandidateBuilder(share_work)
        fits = [Fit(builder.candidate(one, siblings[0].arguments), train, {request: None}) for one in estimators]
        result = run_task(replace(context, share_work=share_work, on_fits=None), Task(0, fits))
        return [reply for (reply,) in result.replies]

    ours, plain = replies(estimators, True)[-1].responses, replies(estimators[-1:], False)[-1].responses
    return ours.keys() == plain.keys() and agrees(ours, lambda _: plain, is_approximate=False)
