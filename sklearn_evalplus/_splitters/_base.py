"""What the splitters share: their seed, how they read ``y`` and ``groups``, and how they give each row its part."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from .._data.arrays import Array, as_ids, as_values, check_row_counts, codes_by_appearance, n_rows
from .._data.names import check_index_order
from .._data.screens import find_copies
from .._data.targets import Target
from .._validation import check_option, fixed_seed, is_integer, is_number

_MOST_QUANTILES = 10
# With more groups than this the greedy pass is already close, and comparing all pairs is slow.
_MOST_GROUPS_TO_REFINE = 200


@dataclass(frozen=True, eq=False)
class NestedSplit:
    """One outer split and its inner (train, validation) pairs, all as ascending positions in the full ``X``."""

    train: Array
    test: Array
    inner: list[tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Layout:
    """The rows to be split, with their stratum and group codes."""

    n: int
    strata: Array | None
    groups: Array | None

    @classmethod
    def read(cls, X: Any, y: Any, groups: Any, stratify: bool | str) -> "Layout":
        check_index_order({"X": X, "y": y, "groups": groups})
        n = n_rows(X)
        y = None if y is None else as_values(y, "y")
        groups = None if groups is None else as_ids(groups, "groups")
        check_row_counts(n, y=y, groups=groups)
        return cls(n, strata_of(y, stratify), None if groups is None else codes_by_appearance(groups))

    @classmethod
    def of(cls, target: Target) -> "Layout":
        return cls(len(target.y), target.codes if target.n_classes else None, target.groups)

    def as_arguments(self) -> tuple[Array, Array | None, Array | None]:
        """Return an X, a y and groups that a splitter reads as this layout."""
        return np.arange(self.n), self.strata, self.groups

    def subset(self, rows: Array) -> "Layout":
        strata, groups = (None if c is None else codes_by_appearance(c[rows]) for c in (self.strata, self.groups))
        return Layout(len(rows), strata, groups)

    def require_units(self, n_parts: int, parts: str) -> None:
        """Refuse more parts than there are rows, or groups, to fill them."""
        available = self.n if self.groups is None else int(self.groups.max()) + 1
        if available < n_parts:
            units = f"rows (n_samples={available})" if self.groups is None else "groups"
            raise ValueError(f"Cannot make {n_parts} {parts} from {available} {units}. Use fewer parts or more data.")


def strata_of(y: Array | None, stratify: bool | str) -> Array | None:
    if not stratify:
        return None
    has_classes = y is not None and y.ndim == 1 and (bool(y.dtype.names) or holds_class_labels(y))
    if stratify == "auto" and not has_classes:
        return None
    if y is None:
        raise ValueError('stratify=True needs y. Pass y, or use stratify="auto".')
    if has_classes:
        return codes_by_appearance(y["event"] if y.dtype.names else y)
    if y.ndim != 1:
        return codes_by_appearance(np.unique(y, axis=0, return_inverse=True)[1].ravel())
    n_bins = int(np.clip(len(y) // 5, 2, _MOST_QUANTILES))
    return codes_by_appearance(np.searchsorted(np.quantile(y, np.arange(1, n_bins) / n_bins), y))


def holds_class_labels(y: Array) -> bool:
    if y.dtype.kind not in "iuf":
        return y.dtype.kind in "bUSO"
    if (y != np.round(y)).any():
        return False
    # Whole numbers are classes when few, or when each recurs; otherwise they are counts or measurements.
    counts = np.unique(y, return_counts=True)[1]
    return bool(len(counts) <= min(20, max(2, len(y) // 2)) or counts.min() >= 2 or np.median(counts) >= 5)


class SeededSplitter(BaseCrossValidator):
    """A splitter that keeps ``groups``, or else copies of a row, together. The same data give the same splits."""

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}
    n_splits: int

    def __init__(self, stratify: bool | str, random_state: Any) -> None:
        check_option("stratify", stratify, ["auto", True, False])
        self.stratify = stratify
        self.random_state = random_state
        self._drawn_seed = fixed_seed(random_state)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits."""
        return self.n_splits

    def _rng(self, *stream: int) -> np.random.Generator:
        seed = self.random_state if is_integer(self.random_state) else self._drawn_seed
        return np.random.default_rng([seed, *stream])

    def _layout(self, X: Any, y: Any, groups: Any) -> Layout:
        layout = Layout.read(X, y, groups, self.stratify)
        if groups is not None or y is None:
            return layout
        y = as_values(y, "y")
        copies = find_copies(X, y, strata_of(y, "auto"))
        return layout if copies is None else replace(layout, groups=codes_by_appearance(copies))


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
    """Assign groups to parts of about these ``shares``. For variety, the share ``looseness`` is placed at random.

    It is a local search. Each group is a vector of its shares of every class and of all rows, and a placement costs the
    squared distance of each part's sum from that part's wanted share, divided by the share.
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


def assign_folds(layout: Layout, n_folds: int, rng: np.random.Generator | None, looseness: float = 0.0) -> Array:
    """Return each row's fold. Without groups or shuffling, these are the folds of ``KFold`` or ``StratifiedKFold``."""
    layout.require_units(n_folds, "folds")
    if layout.groups is not None:
        return _assign_groups(layout, np.full(n_folds, layout.n / n_folds), rng, looseness)
    strata = _strata_or_one(layout)
    counts = np.zeros((strata.max() + 1, n_folds), dtype=np.intp)
    np.add.at(counts, (np.sort(strata), np.arange(layout.n) % n_folds), 1)
    return _deal(strata, counts, rng)


def assign_holdout(layout: Layout, sizes: dict[str, float], rng: np.random.Generator | None) -> Array:
    """Return each row's part: 0 for training, then the named ``sizes`` in their order."""
    layout.require_units(len(sizes) + 1, "non-empty parts")
    held = [int(size) if is_integer(size) else math.ceil(size * layout.n - 1e-9) for size in sizes.values()]
    if min(held) < 1 or sum(held) >= layout.n:
        raise ValueError(f"With {layout.n} rows, {sizes} leave a part empty. Use other sizes or more data.")
    if layout.groups is not None:
        return _assign_groups(layout, np.array([layout.n - sum(held), *held]), rng)
    strata = _strata_or_one(layout)
    left = np.bincount(strata)
    columns: list[Array] = []
    for size in reversed(held):
        columns.insert(0, _apportion(size, left, rng))
        left = left - columns[0]
    return _deal(strata, np.column_stack([left, *columns]), rng)


def check_sizes(**sizes: Any) -> None:
    for name, size in sizes.items():
        if not (size >= 1 if is_integer(size) else is_number(size) and 0 < size < 1):
            raise ValueError(
                f"{name} must be a fraction between 0 and 1, or a row count of at least 1, so that no part is "
                f"empty; got {size!r}."
            )
    if sum(size for size in sizes.values() if not is_integer(size)) >= 1 - 1e-12:
        raise ValueError(f"{sizes} leave the training part empty. They must add up to less than 1.")


def _strata_or_one(layout: Layout) -> Array:
    return np.zeros(layout.n, dtype=np.intp) if layout.strata is None else layout.strata


def _apportion(total: int, available: Array, rng: np.random.Generator | None) -> Array:
    """Share ``total`` rows among the strata by largest remainder."""
    shares, remainders = np.divmod(available.astype(np.int64) * total, available.sum())
    tie_break = np.arange(len(available)) if rng is None else rng.permutation(len(available))
    shares[np.lexsort((tie_break, -remainders))[: total - shares.sum()]] += 1
    return np.asarray(shares)


def _deal(strata: Array, counts: Array, rng: np.random.Generator | None) -> Array:
    """Hand out each stratum's rows, ``counts[stratum, part]`` to each part."""
    order = np.arange(len(strata)) if rng is None else rng.permutation(len(strata))
    parts = np.empty(len(strata), dtype=np.intp)
    dealt = np.repeat(np.tile(np.arange(counts.shape[1]), len(counts)), counts.ravel())
    parts[order[np.argsort(strata[order], kind="stable")]] = dealt
    return parts


def _assign_groups(layout: Layout, sizes: Array, rng: np.random.Generator | None, looseness: float = 0.0) -> Array:
    assert layout.groups is not None
    if rng is None and layout.strata is None:
        return np.take(cut_groups_in_order(np.bincount(layout.groups), sizes), layout.groups)
    strata = _strata_or_one(layout)
    counts = np.zeros((layout.groups.max() + 1, strata.max() + 1))
    np.add.at(counts, (layout.groups, strata), 1)
    return np.take(balance_groups(counts, sizes / layout.n, rng, looseness), layout.groups)
