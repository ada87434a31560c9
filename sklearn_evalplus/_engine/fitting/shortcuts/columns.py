"""Steps that pick or join columns: each part is fitted once, and one ranking serves every number of features."""

import copy
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import RFE, SelectKBest, SelectPercentile, chi2, f_classif, f_regression
from sklearn.utils import Tags, get_tags

from ...._data.arrays import Array, RowSet, copy_of, take_columns
from ...._validation import is_integer, is_number
from ...fingerprint import Fingerprinter
from ._interface import INVALID, Declined, Fitted, Shortcut, Work, is_count, unchanged
from .text import TrainingCounts, Vectorizers

_ONLY_READ = (chi2, f_classif, f_regression)
# Any choice of such columns becomes the same numbers, whether RFE hands on the table or an array.
_PLAIN_COLUMNS = ("float64", "int64", "int32", "bool", "boolean")


class Columns(Shortcut):
    """Serves any change inside the branches."""

    name = "unchanged branches"
    classes = (ColumnTransformer,)
    varied = ("transformers", "transformer_weights")
    known = "force_int_remainder_cols n_jobs remainder sparse_threshold verbose verbose_feature_names_out"
    serves_last_step, serves_transformer = False, True
    fewest_members = 1
    alters_every_fit = True

    def conditions(self, estimator: Any) -> dict[str, Any]:
        # set_output adds an attribute, and its column names would need the real branches.
        has_plain_output = get_config()["transform_output"] == "default"
        has_plain_output &= vars(estimator).keys() <= estimator.get_params(deep=False).keys()
        return {
            "set_output is used": has_plain_output,
            "n_jobs is set": estimator.n_jobs in (None, 1),
            "transformers is not a list": isinstance(estimator.transformers, list),
        }

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        if len(members) == 1 and not any(type(t) in Vectorizers.classes for _, t, _ in members[0].transformers):
            return
        fingerprint = Fingerprinter()
        keys = [[fingerprint(tuple(branch[1:])) for branch in member.transformers] for member in members]
        uses_left = Counter(key for row in keys for key in row)
        branches: dict[bytes, _Branch] = {}

        def respond(transformer: Any, used: list[_Branch], method: str, rows: RowSet) -> Any:
            for branch in used:
                branch.rows = rows
            return transformer.transform(work.inputs.part(rows, own=True))

        for position, member in enumerate(members):
            transformer = copy.copy(member)
            transformer.transformers = [
                (name, step if isinstance(step, str) else branches.setdefault(key, _Branch(step, work.memory)), columns)
                for key, (name, step, columns) in zip(keys[position], member.transformers, strict=True)
            ]
            output = transformer.fit_transform(work.inputs.train(own=True), work.given_y())
            yield Fitted(position, partial(respond, transformer, list(branches.values())), member, output)
            uses_left.subtract(keys[position])
            branches = {key: branch for key, branch in branches.items() if uses_left[key]}


class _Branch(BaseEstimator):
    """Stands in for one branch, and remembers its outputs. Its X may be a view, which later branches read too."""

    def __init__(self, step: Any, memory: dict[Any, Any]) -> None:
        self.step, self.memory = step, memory
        self.rows: RowSet | None = None
        self._outputs: dict[RowSet | None, Any] = {}

    def __sklearn_clone__(self) -> "_Branch":
        return self

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.step)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        if None in self._outputs:
            return copy_of(self._outputs[None])
        if Vectorizers().is_for(self.step) and not Vectorizers().obstacle(self.step, {}):
            self._fitted, output = TrainingCounts(self.step, X, self.memory).fit_transform(self.step)
        else:
            fitted = self._fitted = clone(self.step)
            with unchanged(X):
                has_both = hasattr(fitted, "fit_transform")
                output = fitted.fit_transform(X, y) if has_both else fitted.fit(X, y).transform(X)
        self._outputs[None] = output
        return copy_of(output)

    def transform(self, X: Any) -> Any:
        if self.rows not in self._outputs:
            with unchanged(X):
                output = self._fitted.transform(X)
            self._outputs[self.rows] = output
        return copy_of(self._outputs[self.rows])


class Univariate(Shortcut):
    """Serves ``k`` and ``percentile``."""

    name = "feature scores"
    classes = (SelectKBest, SelectPercentile)
    varied = ("k", "percentile")
    known = "score_func"
    serves_last_step, serves_transformer = False, True

    def conditions(self, estimator: Any) -> dict[str, Any]:
        if isinstance(estimator, SelectKBest):
            return {INVALID: is_count(estimator.k, 0) or estimator.k == "all"}
        return {INVALID: is_number(estimator.percentile) and 0 <= estimator.percentile <= 100}

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        name = "k" if isinstance(members[0], SelectKBest) else "percentile"
        X, scored = work.inputs.train(), clone(members[0])
        if scored.score_func in _ONLY_READ:
            scored.fit(X, work.given_y())
        else:
            with unchanged(own := work.inputs.train(own=True)):
                scored.fit(own, work.given_y())

        checked: set[RowSet | None] = set()

        def respond(selector: Any, support: Array, method: str, rows: RowSet | None) -> Any:
            """Rows that have passed one real ``transform`` as a plain array need no second check."""
            part = X if rows is None else work.inputs.part(rows)
            if rows in checked and support.any():
                return part[:, support]
            selected = selector.transform(part)
            if type(part) is type(selected) is np.ndarray and part.dtype == selected.dtype:
                checked.add(rows)
            return selected

        for position, member in enumerate(members):
            value = getattr(member, name)
            if name == "k" and value != "all" and value > scored.n_features_in_:
                continue  # its own fit has a warning to give
            selector = copy.copy(scored)
            setattr(selector, name, value)
            transform = partial(respond, selector, selector.get_support())
            yield Fitted(position, transform, selector, transform("transform", None))


class Elimination(Shortcut):
    """Serves ``n_features_to_select``. RFE drops the same features in the same order, however many are to be left.

    Only its last step differs, which may drop fewer than ``step``. That step is made by ``RFE`` itself.
    """

    name = "one elimination path"
    classes = (RFE,)
    varied = ("n_features_to_select",)
    known = "estimator importance_getter step verbose"
    serves_transformer = True

    def conditions(self, estimator: Any) -> dict[str, Any]:
        wanted = estimator.n_features_to_select
        return {INVALID: wanted is None or is_count(wanted) or (is_number(wanted) and 0 < wanted < 1)}

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        n_features, X = work.inputs.train_shape()[1], work.inputs.train()
        if hasattr(X, "columns") and any(str(kind).lower() not in _PLAIN_COLUMNS for kind in X.dtypes):
            raise Declined("the table has columns that are not plain numbers")
        counts = [_count(member.n_features_to_select, n_features) for member in members]
        order = [member for member in np.argsort(counts).tolist() if 1 <= counts[member] <= n_features]
        path = work.fit(clone(members[order[0]]))
        step = int(max(1, path.step * n_features) if path.step < 1 else path.step)
        for member in order:
            selector = path if counts[member] == path.n_features_ else _stopped_at(counts[member], path, step, work)
            output = None if work.is_final else selector.transform(work.inputs.train(own=True))
            respond = partial(work.respond, selector, own=True)
            yield Fitted(member, respond, selector, output, is_own_fit=member == order[0])


def _count(wanted: Any, n_features: int) -> int:
    if wanted is None:
        return n_features // 2
    return int(wanted if is_integer(wanted) else n_features * wanted)


def _stopped_at(count: int, path: Any, step: int, work: Work) -> Any:
    selector = copy.copy(path)
    n_left = np.bincount(path.ranking_).cumsum()  # before each step, from the last one back
    selector.support_ = path.ranking_ <= n_left.searchsorted(count)
    if work.is_final or selector.support_.sum() > count:
        rest = clone(path).set_params(n_features_to_select=count, step=step)
        X = work.inputs.train(own=True)
        left = take_columns(X, np.flatnonzero(selector.support_)) if hasattr(X, "columns") else selector.transform(X)
        rest.fit(left, work.given_y())
        selector.support_[selector.support_.copy()] = rest.support_
        selector.estimator_ = rest.estimator_
    return selector
