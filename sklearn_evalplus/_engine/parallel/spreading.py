"""Cutting the fits of a round into tasks."""

import math
from typing import Any

from ..._data import group_by
from ..plan import Fit

_TASKS_PER_WORKER = 8


def spread(batches: list[list[Fit]], n_workers: int) -> list[list[Fit]]:
    """Cut training sets' fits into more tasks where there are too few to keep the workers busy."""
    if n_workers == 1:
        return batches
    wanted = math.ceil(_TASKS_PER_WORKER * n_workers / len(batches))
    # Cutting between different first steps repeats no work.
    batches = [piece for fits in batches for piece in _deal(_branches(fits, 0), wanted)]
    # Cutting deeper repeats the common prefix, which is free only on workers that would stand idle.
    wanted = n_workers // len(batches)
    if wanted < 2:
        return batches
    pieces = []
    for fits in batches:
        depths = range(max(len(fit.candidate.steps) for fit in fits))
        cuts = [_branches(fits, depth) for depth in depths]
        even = (cut for cut in cuts if len(cut) % wanted == 0 or len(cut) >= 4 * wanted)
        # As a last resort the siblings of one shortcut are parted too: the shortcut may well decline.
        pieces += _deal(next(even, cuts[-1] if len(cuts[-1]) >= wanted else [[fit] for fit in fits]), wanted)
    return pieces


def _branches(fits: list[Fit], depth: int) -> list[list[Fit]]:
    def branch(fit: Fit) -> Any:
        *prefix, step = fit.candidate.steps[: depth + 1]
        return *prefix, step.sibling_key

    return group_by(fits, branch)


def _deal(branches: list[list[Fit]], n_pieces: int) -> list[list[Fit]]:
    """Deal branches to pieces back and forth, since the cost of a fit tends to rise or fall along a grid."""
    pieces: list[list[Fit]] = [[] for _ in range(min(n_pieces, len(branches)))]
    for i, fits in enumerate(branches):
        lap, seat = divmod(i, len(pieces))
        pieces[-1 - seat if lap % 2 else seat] += fits
    return pieces
