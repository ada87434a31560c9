"""Features are scored once, however many of them each candidate keeps."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest, SelectPercentile, chi2, f_classif, f_regression

from ...._data import Array, RowSet
from ...._validation import is_number
from ._interface import INVALID, Fitted, Shortcut, Work, first_unmet, is_count, unchanged

_ONLY_READ = (chi2, f_classif, f_regression)


class Univariate(Shortcut):
    """Serves ``k`` and ``percentile``."""

    name = "feature scores"
    classes = (SelectKBest, SelectPercentile)
    varied = ("k", "percentile")
    known = "score_func"
    serves_last_step, serves_transformer = False, True

    def refusal(self, estimator: Any) -> str | None:
        if isinstance(estimator, SelectKBest):
            return first_unmet({INVALID: is_count(estimator.k, 0) or estimator.k == "all"})
        return first_unmet({INVALID: is_number(estimator.percentile) and 0 <= estimator.percentile <= 100})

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
