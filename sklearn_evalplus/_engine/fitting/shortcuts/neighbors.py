"""One query for the most neighbours answers every smaller number of them, and both weightings."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from ...._data.arrays import Array, RowSet, is_sparse
from ._interface import INVALID, Declined, Fitted, Shortcut, Work, ascending, first_unmet, is_count

# Looking a little further shows where a run of tied distances ends.
_EXTRA_NEIGHBOURS = 6
_ROUNDING_STEPS = 200


class Neighbours(Shortcut):
    """Serves ``n_neighbors`` and ``weights``."""

    name = "one neighbour query"
    classes = (KNeighborsClassifier, KNeighborsRegressor)
    varied = ("n_neighbors", "weights")
    known = "algorithm leaf_size metric metric_params n_jobs p"
    shares_across_targets = True

    def refusal(self, estimator: Any) -> str | None:
        has_known_weights = estimator.weights in ("uniform", "distance", None)
        return first_unmet({INVALID: is_count(estimator.n_neighbors), "it has its own weights": has_known_weights})

    def size_of(self, work: Work) -> float:
        return work.n_cells * len(work.y)

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        n = len(work.y)
        if work.y.ndim > 1 and is_classifier(members[0]):
            raise Declined("the target has several columns")
        sizes = [(member, k) for member, k in ascending(members, "n_neighbors") if k <= n]
        # algorithm="auto" turns to brute force from half of the rows on, and its distances round differently.
        for alike in ([s for s in sizes if s[1] < n // 2], [s for s in sizes if s[1] >= n // 2]):
            if alike:
                model = work.fit(clone(members[alike[0][0]]))
                index = _Index(model, work, min(n, alike[-1][1] + _EXTRA_NEIGHBOURS))
                for member, k in alike:
                    by_distance = members[member].weights == "distance"
                    may_round = index.has_ties if by_distance or not is_classifier(model) else None  # counts are exact
                    yield Fitted(member, partial(index.respond, k, by_distance), model, may_round=may_round)


class _Index:
    """A fitted model's nearest neighbours of each part, queried once."""

    def __init__(self, model: Any, work: Work, depth: int) -> None:
        self._model, self._work, self._depth = model, work, depth
        self._has_labels = is_classifier(model)
        self._targets = np.unique(work.y, return_inverse=True)[1] if self._has_labels else work.y
        self._queries: dict[RowSet, tuple[Array, Array, Array]] = {}

    def _query(self, rows: RowSet) -> tuple[Array, Array, Array]:
        """Return the distances, the neighbours' targets, and for each k whether it cuts through a tie that matters."""
        if rows not in self._queries:
            distances, neighbours, ties = self._work.once(
                (self._model.n_neighbors, self._depth, rows), partial(self._search, rows)
            )
            targets = self._targets[neighbours]
            self._queries[rows] = distances, targets, self._ambiguous_cuts(ties, targets)
        return self._queries[rows]

    def _search(self, rows: RowSet) -> tuple[Array, Array, Array]:
        X = self._work.inputs.part(rows)
        distances, neighbours = self._model.kneighbors(X, self._depth)
        return distances, neighbours, self._ties(X, distances)

    def has_ties(self, rows: RowSet) -> bool:
        """Return whether any neighbours tie. They may then come in another order, and their sum rounds differently."""
        return bool(self._query(rows)[2].any())

    def _ties(self, X: Any, distances: Array) -> Array:
        """Return whether each neighbour is as far as the next, up to the rounding of any search algorithm."""
        values: Any = X if is_sparse(X) else np.asarray(X)
        error = _ROUNDING_STEPS * np.finfo(np.float32 if values.dtype == np.float32 else float).eps
        gaps, farther = np.diff(distances, axis=1), distances[:, 1:]
        if self._model.effective_metric_ not in ("euclidean", "l2", "sqeuclidean", "nan_euclidean"):
            return np.asarray(gaps <= error * (1 + farther))
        values = values.astype(float)
        squares = values.multiply(values) if is_sparse(values) else np.nan_to_num(values) ** 2
        norms = np.asarray(squares.sum(axis=1)).reshape(-1, 1)  # brute force subtracts numbers of this size
        if self._model.effective_metric_ != "sqeuclidean":
            gaps, farther = gaps * (farther + distances[:, :-1]), farther**2
        return np.asarray(gaps <= error * (norms + farther))

    def _ambiguous_cuts(self, ties: Array, targets: Array) -> Array:
        """Return, for each k, whether it parts tied neighbours whose targets differ or are not all known."""
        differ = (targets[:, 1:] != targets[:, :-1]).reshape(*ties.shape, -1).any(axis=2)
        harmful = ties & differ
        if self._depth < len(self._targets):
            harmful[:, -1] |= ties[:, -1]
        for column in range(1, ties.shape[1]):
            harmful[:, column] |= harmful[:, column - 1] & ties[:, column]
        for column in reversed(range(ties.shape[1] - 1)):
            harmful[:, column] |= harmful[:, column + 1] & ties[:, column]
        return np.append(harmful.any(axis=0), False)

    def respond(self, k: int, by_distance: bool, method: str, rows: RowSet) -> Array:
        distances, targets, ambiguous = self._query(rows)
        if ambiguous[k - 1] or np.isnan(distances).any():
            raise Declined("tied distances could change a prediction")
        targets = np.ascontiguousarray(targets[:, :k])
        weights = _inverse(distances[:, :k]) if by_distance else None
        if self._has_labels:
            return self._vote(targets, weights, method)
        if weights is None:
            return np.asarray(targets.mean(axis=1))
        weights = weights.reshape(weights.shape + (1,) * (targets.ndim - 2))
        return np.asarray((targets * weights).sum(axis=1) / weights.sum(axis=1), dtype=float)

    def _vote(self, labels: Array, weights: Array | None, method: str) -> Array:
        n, n_classes = len(labels), len(self._model.classes_)
        cells = (labels + n_classes * np.arange(n)[:, None]).ravel()
        votes = np.bincount(cells, None if weights is None else weights.ravel(), n * n_classes).reshape(n, n_classes)
        if method == "predict_proba":
            return np.asarray(votes / votes.sum(axis=1, keepdims=True))
        if weights is not None and ((votes >= votes.max(axis=1, keepdims=True) * (1 - 1e-5)).sum(axis=1) > 1).any():
            raise Declined("the order of summing would decide a vote")
        return np.asarray(self._model.classes_.take(votes.argmax(axis=1)))


def _inverse(distances: Array) -> Array:
    """Return weights of one over the distance. Neighbours at distance zero take all of the weight."""
    with np.errstate(divide="ignore"):
        weights = 1.0 / distances
    exact = np.isinf(weights)
    return np.where(exact.any(axis=1, keepdims=True), exact, weights)
