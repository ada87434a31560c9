"""Place whole groups into parts, as near to the wanted sizes and class shares as a local search gets.

Each group is a vector of its shares of every class and of all rows. The cost of a placement is the squared distance
of each part's sum from that part's wanted share, divided by the share.
"""

import numpy as np

from .._data import Array

# With more groups than this the greedy pass is already close, and comparing all pairs is slow.
_MOST_GROUPS_TO_REFINE = 200


def cut_groups_in_order(group_sizes: Array, part_sizes: Array) -> Array:
    ends = np.cumsum(group_sizes)
    parts = np.zeros(len(ends), dtype=np.intp)
    start = 0
    for part, boundary in enumerate(np.cumsum(part_sizes)[:-1], start=1):
        nearest = int(np.argmin(np.abs(ends - boundary))) + 1
        start = min(max(nearest, start + 1), len(ends) - (len(part_sizes) - part))
        parts[start:] = part
    return parts


def balance_groups(counts: Array, shares: Array, rng: np.random.Generator | None, looseness: float) -> Array:
    """Assign groups to parts with about these ``shares``. A fraction ``looseness`` of them is placed at random, to vary
    the partition.
    """
    sizes = counts.sum(axis=1)
    vectors = np.column_stack([counts / counts.sum(axis=0), sizes / sizes.sum() * np.sqrt(counts.shape[1])])
    bulk = np.linalg.norm(vectors, axis=1)
    if rng is not None:
        bulk = bulk * rng.uniform(0.25, 1, len(bulk))
    parts = np.full(len(counts), -1)
    if rng is not None and looseness:
        loose = rng.permutation(len(parts))[: max(2, round(looseness * len(parts)))]
        parts[loose] = rng.integers(len(shares), size=len(loose))
    movable = parts < 0
    _place_greedily(vectors, shares, parts, np.argsort(-bulk, kind="stable"))
    _fill_empty_parts(parts, sizes, len(shares))
    if len(parts) <= _MOST_GROUPS_TO_REFINE:
        _refine(vectors, shares, parts, movable)
    return parts


def _fullness(vectors: Array, shares: Array, parts: Array) -> Array:
    sums = np.zeros((len(shares), vectors.shape[1]))
    np.add.at(sums, parts[parts >= 0], vectors[parts >= 0])
    return np.asarray(sums / shares[:, None])


def _place_greedily(vectors: Array, shares: Array, parts: Array, order: Array) -> None:
    fullness = _fullness(vectors, shares, parts)
    own_cost = (vectors**2).sum(axis=1)[:, None] / (2 * shares)
    for group in order[parts[order] < 0]:
        part = parts[group] = _first_least((fullness * vectors[group]).sum(axis=1) + own_cost[group])
        fullness[part] += vectors[group] / shares[part]


def _first_least(costs: Array) -> int:
    # Rounding, which differs between processors, must not decide a tie.
    return int((costs <= costs.min() + 1e-13).argmax())


def _fill_empty_parts(parts: Array, sizes: Array, n_parts: int) -> None:
    for empty in np.flatnonzero(np.bincount(parts, minlength=n_parts) == 0):
        spare = np.flatnonzero(np.bincount(parts)[parts] > 1)
        parts[spare[np.argmin(sizes[spare])]] = empty


def _refine(vectors: Array, shares: Array, parts: Array, movable: Array) -> None:
    """Make the best single move or swap until none helps."""
    products = vectors @ vectors.T
    norms = np.diag(products)
    distances = norms[:, None] + norms - 2 * products
    for _ in range(2 * len(parts)):
        pull = vectors @ _fullness(vectors, shares, parts).T
        change = 2 * (pull - pull[np.arange(len(parts)), parts][:, None])
        inverse = 1 / shares[parts]
        moves = change + norms[:, None] * (inverse[:, None] + 1 / shares)
        moves[(np.bincount(parts)[parts] == 1) | ~movable] = 0
        swaps = change[:, parts] + change[:, parts].T + distances * (inverse[:, None] + inverse)
        swaps[~movable] = swaps[:, ~movable] = 0
        if min(moves.min(), swaps.min()) > -1e-12:
            return
        if moves.min() <= swaps.min() + 1e-13:
            group, part = divmod(_first_least(moves), len(shares))
            parts[group] = part
        else:
            first, second = divmod(_first_least(swaps), len(parts))
            parts[first], parts[second] = parts[second], parts[first]
