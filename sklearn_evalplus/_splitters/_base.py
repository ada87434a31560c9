"""What the splitters share: their seed, and how they read ``y`` and ``groups``."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from .._data.arrays import Array, as_ids, as_values, check_row_counts, codes_by_appearance, n_rows
from .._data.names import check_index_order
from .._data.targets import Target
from .._validation import check_option, fixed_seed, is_integer
from ._copies import find_copies

_MOST_QUANTILES = 10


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
    if y is None or y.ndim != 1:
        if stratify == "auto":
            return None
        if y is None:
            raise ValueError('stratify=True needs y. Pass y, or use stratify="auto".')
        return codes_by_appearance(np.unique(y, axis=0, return_inverse=True)[1].ravel())
    if y.dtype.names:
        return codes_by_appearance(y["event"])
    if holds_class_labels(y):
        return codes_by_appearance(y)
    if stratify == "auto":
        return None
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

    def __init__(self, stratify: bool | str, random_state: Any) -> None:
        check_option("stratify", stratify, ["auto", True, False])
        self.stratify = stratify
        self.random_state = random_state
        self._drawn_seed = fixed_seed(random_state)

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
