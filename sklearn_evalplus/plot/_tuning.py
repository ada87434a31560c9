"""The splits, what the inner loops saw, and what they chose."""

import math
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from .._data.arrays import Array, as_ids, as_values, codes_by_appearance, n_rows
from .._report.wording import describe_value, with_direction
from .._scoring.predictions import Tuning
from .._splitters._kfold import NestedKFold
from .._validation import check_count, check_name, import_extra, is_integer, is_number
from ._base import BLUE, ORANGE, Display, beside, height_for, label, one_evaluation

_MOST_TICKS = 12
_MOST_RANGES = 5
_ROLES = {"unused": "white", "train": "#D9D9D9", "validation": ORANGE, "test": BLUE}
_UNUSED, _TRAIN, _VALIDATION, _TEST = range(4)


def _tuning_of(result: Any) -> Tuning:
    predictions = one_evaluation(result)._predictions.described()
    if predictions.tuning is None or not any(predictions.tuning.params):
        raise ValueError(f"{predictions.estimator} was not tuned, so there is nothing to draw. Pass a param_grid.")
    return predictions.tuning


def _distinct(settings: Sequence[Mapping[str, Any]], name: str) -> list[Any]:
    """Return the values of a parameter: ascending if they are numbers, otherwise in grid order."""
    values = list({repr(params[name]): params[name] for params in settings if name in params}.values())
    return sorted(values) if all(map(is_number, values)) else values


def _having(settings: Sequence[Mapping[str, Any]], name: str, value: Any) -> Array:
    return np.array([name in params and repr(params[name]) == repr(value) for params in settings])


class TuningCurveDisplay(Display):
    """The inner validation score against one parameter, with the others at their best for each value.

    The training score is drawn too if the run had ``return_train_score=True``. Bands span one standard deviation over
    the outer splits; they are not confidence intervals.

    Parameters
    ----------
    result : Evaluation or fitted NestedCrossValidator
        A run that was tuned.
    param : str, optional
        The parameter on the horizontal axis. It may be left out if only one was varied.
    """

    def __init__(self, result: Any, param: str | None = None) -> None:
        tuning = self._tuning = _tuning_of(result)
        varied = [name for name in tuning.names if len(_distinct(tuning.params, name)) > 1] or tuning.names
        if param is None and len(varied) > 1:
            raise ValueError(f"Several parameters were tuned. Pass param=, one of {varied}.")
        self._param = param or varied[0]
        check_name("param", self._param, tuning.names)

    def _draw(self, ax: Any) -> None:
        tuning, values = self._tuning, _distinct(self._tuning.params, self._param)
        overall = np.nan_to_num(tuning.means.mean(axis=0), nan=-np.inf)
        members = [np.flatnonzero(_having(tuning.params, self._param, value)) for value in values]
        best = [same[overall[same].argmax()] for same in members]
        is_numeric = all(is_number(value) and np.isfinite(value) for value in values)
        x = np.array(values if is_numeric else range(len(values)), dtype=float)
        curves = (("training", tuning.train_means, ORANGE, "s--"), ("validation", tuning.means, BLUE, "o-"))
        for name, table, colour, style in curves:
            if not np.isnan(table).all():
                mean, spread = tuning.sign * table[:, best].mean(axis=0), table[:, best].std(axis=0)
                ax.plot(x, mean, style, color=colour, label=name)
                ax.fill_between(x, mean - spread, mean + spread, color=colour, alpha=0.15, linewidth=0)
        if is_numeric and x[0] > 0 and x[-1] / x[0] >= 50:
            ax.set_xscale("log")
        elif is_numeric and x[0] == 0 < x[-1] and x[-1] / x[x > 0][0] >= 50:
            ax.set_xscale("symlog", linthresh=x[x > 0][0])
        elif not is_numeric or (len(x) <= _MOST_TICKS and np.diff(x).min(initial=np.inf) >= np.ptp(x) / _MOST_TICKS):
            ax.set_xticks(x, [label(describe_value(value), max(8, 60 // len(x))) for value in values])
        title = with_direction(tuning.title, tuning.sign)
        ax.set(xlabel=label(self._param, 70), ylabel=label(title, 44))
        ax.legend(frameon=False)


class ChosenParamsDisplay(Display):
    """The parameters that each outer split of a tuned ``Evaluation`` chose. Scatter means unsteady tuning."""

    def __init__(self, result: Any) -> None:
        predictions = one_evaluation(result)._predictions.described()
        log, chosen = predictions.log, predictions.best_params
        offered = predictions.tuning.params if predictions.tuning else []
        self._rows, self._n_splits = [], len(chosen)
        for name in dict.fromkeys(name for params in (*offered, *chosen) for name in params):
            values = _distinct([*offered, *chosen], name)
            for value in values:
                splits = np.flatnonzero(_having(chosen, name, value))
                if len(splits) or len(values) <= _MOST_TICKS:
                    self._rows.append((name, label(f"{name} = {describe_value(value)}", 48), splits))
        if log is not None:
            for scale, thresholds in predictions.thresholds_by_scale().items():
                self._add_ranges(f"threshold{scale}", thresholds)
            self._add_ranges("iterations", log.stopped_at)
        if not self._rows:
            raise ValueError(f"{predictions.estimator} was not tuned, so there is nothing to draw. Pass a param_grid.")

    def _add_ranges(self, name: str, by_split: Any) -> None:
        """Add rows for ranges of a number that takes another value in almost every split."""
        values = np.array(by_split, dtype=float)
        distinct = np.unique(values[~np.isnan(values)])
        for run in np.array_split(distinct, min(len(distinct), _MOST_RANGES)) if len(distinct) else []:
            text = f"{run[0]:.4g}" if len(run) == 1 else f"{run[0]:.4g} to {run[-1]:.4g}"
            self._rows.append((name, label(f"{name} = {text}", 48), np.flatnonzero(np.isin(values, run))))

    def _size(self) -> tuple[float, float]:
        return 8, 0.2 + 0.8 * height_for([text for _, text, _ in self._rows])

    def _draw(self, ax: Any) -> None:
        rows = range(len(self._rows))
        for row, (name, _, splits) in enumerate(self._rows):
            ax.axhline(row, color="0.9", linewidth=0.6, zorder=0)
            ax.plot(splits, np.full(len(splits), row), "o", color=BLUE, markersize=5)
            if row and name != self._rows[row - 1][0]:
                ax.axhline(row - 0.5, color="black", linewidth=0.6)
        ax.set_yticks(rows, [text for _, text, _ in self._rows])
        ax.set(ylim=(len(rows) - 0.5, -0.5), xlim=(-0.7, self._n_splits - 0.3), xlabel="outer split")
        ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        beside(ax, [str(len(splits)) for _, _, splits in self._rows], "times chosen")


class SplitsDisplay(Display):
    """The rows that train, validate and test in each split, with the classes and the groups beneath."""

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
        X, y, groups
            As the splitter's ``split`` takes them.
        max_splits : int, default=25
            Later splits are left out.
        ax : matplotlib Axes, optional
            Where to draw. By default a new figure is made.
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
