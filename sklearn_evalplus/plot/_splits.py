"""A picture of a splitter."""

import math
from itertools import islice
from typing import Any

import numpy as np

from .._data import as_ids, as_values, codes_by_appearance, n_rows
from .._splitters import NestedKFold
from .._validation import check_count, import_extra, is_integer
from ._base import BLUE, ORANGE, Display

_ROLES = {"unused": "white", "train": "#D9D9D9", "validation": ORANGE, "test": BLUE}
_UNUSED, _TRAIN, _VALIDATION, _TEST = range(4)


class SplitsDisplay(Display):
    """The rows that train, validate and test in each split, with the classes and the groups beneath.

    Parameters
    ----------
    cv : int, splitter or list of (train, test) pairs
        The splits to draw.
    X : array-like of shape (n_samples, n_features)
        The rows. Only their number is read.
    y : array-like of shape (n_samples,), optional
        The target, by which the parts are stratified.
    groups : array-like of shape (n_samples,), optional
        Each row's subject. The rows of a group stay together.
    max_splits : int, default=25
        Later splits are left out.
    """

    def __init__(self, cv: Any, X: Any, y: Any = None, groups: Any = None, max_splits: int = 25) -> None:
        check_count("max_splits", max_splits, 1, math.inf)
        cv = NestedKFold(cv) if is_integer(cv) else cv
        if hasattr(cv, "split_nested"):
            lines = (
                (f"outer {i}, inner {j}", train, validation, split.test)
                for i, split in enumerate(cv.split_nested(X, y, groups))
                for j, (train, validation) in enumerate(split.inner)
            )
        else:
            pairs = cv.split(X, y, groups) if hasattr(cv, "split") else cv
            lines = ((f"split {i}", train, [], test) for i, (train, test) in enumerate(pairs))
        shown = list(islice(lines, max_splits + 1))
        self._is_cut = len(shown) > max_splits
        self._names = [name for name, *_ in shown[:max_splits]]
        self.roles = np.full((len(self._names), n_rows(X)), _UNUSED)
        for row, (_, *parts) in zip(self.roles, shown, strict=False):
            for role, rows in zip((_TRAIN, _VALIDATION, _TEST), parts, strict=True):
                row[rows] = role
        self._strips = {}
        if y is not None and as_values(y, "y").ndim == 1:
            ranks = np.unique(as_values(y, "y"), return_inverse=True)[1]
            self._strips["target"] = ranks / max(int(ranks.max()), 1)
        if groups is not None:
            self._strips["group"] = codes_by_appearance(as_ids(groups, "groups")) * 0.382 % 1

    @classmethod
    def from_splitter(
        cls, cv: Any, X: Any, y: Any = None, groups: Any = None, *, max_splits: int = 25, ax: Any = None
    ) -> "SplitsDisplay":
        """Draw the first ``max_splits`` splits of any splitter; this package's show their inner pairs too.

        Parameters
        ----------
        cv : int, splitter or list of (train, test) pairs
            The splits to draw.
        X : array-like of shape (n_samples, n_features)
            The rows. Only their number is read.
        y : array-like of shape (n_samples,), optional
            The target, by which the parts are stratified.
        groups : array-like of shape (n_samples,), optional
            Each row's subject. The rows of a group stay together.
        max_splits : int, default=25
            Later splits are left out.
        ax : matplotlib Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        SplitsDisplay
            The drawn display, with ``ax_`` and ``figure_``.
        """
        return cls(cv, X, y, groups, max_splits).plot(ax)

    def _size(self) -> tuple[float, float]:
        return 7.5, 1.3 + 0.22 * (len(self._names) + len(self._strips))

    def _draw(self, ax: Any) -> None:
        colors, patches = (import_extra(f"matplotlib.{name}", "plot") for name in ("colors", "patches"))
        palette, n = colors.ListedColormap(list(_ROLES.values())), self.roles.shape[1]
        strips = [(roles / _TEST, palette) for roles in self.roles] + [(s, "cividis") for s in self._strips.values()]
        for row, (values, colours) in enumerate(strips):
            extent = (-0.5, n - 0.5, row + 0.4, row - 0.4)
            ax.imshow(values[None], cmap=colours, vmin=0, vmax=1, extent=extent, aspect="auto", interpolation="nearest")
        ax.set_yticks(range(len(strips)), [*self._names, *self._strips])
        ax.set(ylim=(len(strips) - 0.5, -0.5), xlabel="row" + (" (later splits are not shown)" if self._is_cut else ""))
        present = [(name, colour) for role, (name, colour) in enumerate(_ROLES.items()) if (self.roles == role).any()]
        handles = [patches.Patch(facecolor=colour, edgecolor="0.5", label=name) for name, colour in present]
        ax.legend(handles=handles, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False)
