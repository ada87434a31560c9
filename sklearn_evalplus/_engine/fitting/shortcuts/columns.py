"""A ``ColumnTransformer``'s branch is fitted once for all the candidates that leave it unchanged."""

import copy
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.utils import Tags, get_tags

from ...._data.arrays import RowSet, copy_of
from ...fingerprint import Fingerprinter
from ._interface import Fitted, Shortcut, Work, first_unmet, unchanged
from .text import TrainingCounts, Vectorizers

_PARAMETERS = "force_int_remainder_cols n_jobs remainder sparse_threshold verbose verbose_feature_names_out"


class Columns(Shortcut):
    """Serves any change inside the branches."""

    name = "unchanged branches"
    classes = (ColumnTransformer,)
    varied = ("transformers", "transformer_weights")
    known = _PARAMETERS
    serves_last_step, serves_transformer = False, True
    fewest_members = 1
    alters_every_fit = True

    def refusal(self, estimator: Any) -> str | None:
        # set_output adds an attribute, and its column names would need the real branches.
        has_plain_output = get_config()["transform_output"] == "default"
        has_plain_output &= vars(estimator).keys() <= estimator.get_params(deep=False).keys()
        return first_unmet(
            {
                "set_output is used": has_plain_output,
                "n_jobs is set": estimator.n_jobs in (None, 1),
                "transformers is not a list": isinstance(estimator.transformers, list),
            }
        )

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
