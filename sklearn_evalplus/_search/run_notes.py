"""What only a run can tell: what the shortcuts did, and notes on the estimators or on X."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._data.arrays import group_by
from .._engine.candidates import Candidate
from .._engine.fitting.shortcuts import SHORTCUTS, shortcuts_of
from .._engine.plan import Fit, ShortcutUse
from .._estimators import components_in
from .._report.format import join_words
from .._scoring.predictions import Note
from .prepare import Run
from .procedure import Outcome
from .tuner import causes_of_failure

_FEW_FOR_A_THRESHOLD = 20
_FROZEN = Note(
    "frozen_estimator",
    "A FrozenEstimator is not refitted inside the splits. If it was fitted on any of these rows, the scores are too "
    "high: unfreeze it, or fit it on other data.",
)


def review_run(outcome: Outcome, run: Run) -> tuple[tuple[Note, ...], dict[str, Any]]:
    """Return the run's notes, and the facts behind some of them, which the ``FitLog`` keeps."""
    steps = dict.fromkeys(step for candidate in outcome.procedure.candidates for step in candidate.steps)
    components = [component for step in steps for component in components_in(step.estimator)]
    facts = {
        "has_frozen_part": any(isinstance(component, FrozenEstimator) for component in components),
        "has_failed_candidates": any(np.isnan(tuner.means).any() for tuner in outcome.tuners),
    }
    screened = (Note(*finding) for finding in run.findings[outcome.procedure.variant.features])
    notes = [*screened, *on_unused_rows(run), *[_FROZEN] * facts["has_frozen_part"]]
    return (*notes, *_on_tuning(outcome), *_on_threshold(outcome), *_on_missing_classes(outcome)), facts


def on_unused_rows(run: Run) -> Iterator[Note]:
    outer = run.procedures[0].outer
    if outer.cv is not None and len(unused := outer.unused_rows(run.data.target)):
        yield Note(
            "unused_rows",
            f"{len(unused)} of the {run.data.n} rows, the first at position {unused[0]}, are in no split, so the "
            f"scores say nothing of them, although a final model is fitted on them. Drop those rows, or use splits "
            f"that cover them.",
        )


def _on_tuning(outcome: Outcome) -> Iterator[Note]:
    if not outcome.inner:
        return
    procedure = outcome.procedure
    metric = procedure.tuning_metric
    if procedure.is_rebalanced:
        yield Note(
            "rebalanced_training",
            "Most test or validation parts hold one class, so a training set's class counts would give it away to the "
            "threshold or calibration. All training sets, also the final model's, were cut to equal counts. Stratified "
            "folds need no such cut.",
        )
    unusual = [
        tuner.aggregations[metric.slot] for tuner in outcome.tuners if not tuner.aggregations[metric.slot].is_mean
    ]
    if unusual and procedure.goals.aggregate == "auto":
        yield Note(
            "pooled_tuning",
            f"In {len(unusual)} of {len(outcome.tuners)} searches, candidates were ranked by {metric.title} "
            f"{unusual[0].words}, not by its mean, because {unusual[0].reason}.",
        )
    failed = np.asarray(np.isnan([tuner.means for tuner in outcome.tuners]).any(axis=0))
    if failed.any():
        cause = "".join(f" ({cause.splitlines()[0]})" for cause, _ in causes_of_failure(outcome.tuners).most_common(1))
        yield Note(
            "failed_candidates",
            f"{failed.sum()} of {len(failed)} candidates failed or had no score at least once, and were not chosen "
            f"there{cause}. Fix them or take them out of the grid.",
        )


def _on_threshold(outcome: Outcome) -> Iterator[Note]:
    procedure, target = outcome.procedure, outcome.procedure.target
    rule = procedure.decision.threshold if procedure.decision else None
    if rule is None or rule.metric is not None:
        return
    code, counts = rule.positive if rule.goal == "sensitivity" else 1 - rule.positive, []
    for loop in procedure.loops:
        rows = np.concatenate([split.test.array() for split in loop.splits])
        rows = rows[target.codes[rows] == code]
        counts.append(len(np.unique(rows if target.groups is None else target.groups[rows])))
    if np.median(counts) < _FEW_FOR_A_THRESHOLD:
        yield Note(
            "few_rows_for_threshold",
            f"The threshold rests on only {np.median(counts):.0f} {'rows' if target.groups is None else 'groups'} of "
            f"class {target.classes[code].item()!r}, so on new data the {rule.goal} can fall well short of "
            f"{rule.least:g}. Go by its interval, and ask for more than you need.",
        )


def _on_missing_classes(outcome: Outcome) -> Iterator[Note]:
    target = outcome.procedure.target
    if target.n_classes:
        trains = {test.fit.train.rows for test in outcome.tests}
        trains |= {split.train for tuner in outcome.tuners for split in tuner.splits}
        unseen = np.any([target.class_counts(train.array()) == 0 for train in trains], axis=0)
        if unseen.any():
            yield Note(
                "class_missing_from_training",
                f"Class {join_words(map(repr, target.classes[unseen].tolist()))} is missing from a training set, whose "
                "model gives it probability 0. Merge it with another class, or collect more rows of it.",
            )


def shortcut_rows(candidates: Sequence[Candidate], fits: Iterable[Fit], share_work: bool | str) -> list[list[Any]]:
    """Return one row for each shortcut of each kind of step. Its reasons come in order of frequency."""
    uses: Counter[ShortcutUse] = Counter()
    for fit in fits:
        uses.update({use for reply in fit.replies.values() if reply for use in reply.shortcuts})
    if share_work:
        uses.update(_refusals(candidates, share_work == "approximate"))
    rows = []
    for same in group_by(sorted(uses, key=lambda use: (use[:2], -uses[use], use)), lambda use: use[:2]):
        reasons = "; ".join(use.declined for use in same if use.declined)
        rows.append([*same[0][:2], uses[same[0]._replace(declined="")], reasons])
    return rows


def _refusals(candidates: Sequence[Candidate], may_approximate: bool) -> Iterator[ShortcutUse]:
    """Yield why the grid cannot use a step's shortcut, as far as that is known before any fit."""
    steps = dict.fromkeys(step for candidate in candidates for step in candidate.steps)
    for alike in group_by(steps, lambda step: type(step.estimator)):
        estimator, name = alike[0].estimator, type(alike[0].estimator).__name__
        if isinstance(estimator, Pipeline) and len(alike) > 1:
            yield ShortcutUse(
                name, "shared steps", "it is a subclass, or its steps need metadata that only it can route"
            )
        for shortcut in shortcuts_of(estimator, may_approximate=True)[-1:]:
            values = {repr([getattr(step.estimator, varied, None) for varied in shortcut.varied]) for step in alike}
            for step in (step for step in alike if step.shortcut is None and len(values) > 1):
                if shortcut.is_approximate and not may_approximate:
                    yield ShortcutUse(name, shortcut.name, 'it is not exact, and needs share_work="approximate"')
                else:
                    yield ShortcutUse(name, shortcut.name, shortcut.obstacle(step.estimator, step.arguments) or "")
        for shortcut in SHORTCUTS if len(alike) > 1 else ():
            if shortcut.is_for_a_parent_of(estimator) and not shortcut.is_approximate:
                yield ShortcutUse(name, shortcut.name, "it is a subclass, which may fit in another way")


def was_approximate(rows: Sequence[Sequence[Any]]) -> bool:
    approximate = {shortcut.name for shortcut in SHORTCUTS if shortcut.is_approximate}
    return any(shortcut in approximate and n_served for _, shortcut, n_served, _ in rows)
