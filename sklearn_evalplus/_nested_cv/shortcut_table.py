"""What the shortcuts did in a run, and why they did no more."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from .._data import group_by
from .._engine.candidates import Candidate
from .._engine.fitting.shortcuts import SHORTCUTS, shortcuts_of
from .._engine.plan import Fit, ShortcutUse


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
    """Yield the reasons to decline that are known before any fit, for the steps whose shortcut the grid could have
    used.
    """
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
