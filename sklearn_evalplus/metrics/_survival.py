"""Measures of censored times. Each gives its value, and its slope in the logarithm of each row's weight."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from .._data.arrays import Array, as_numbers, as_values, as_weights
from .._data.responses import RISK_SCORE, ask, has_response, risk_by
from .._data.targets import SURVIVAL, Target
from .._validation import check_option, is_number
from ._counts import defined_or_warn, divide

Measured: TypeAlias = tuple[float, Array]


def events_by(y: Array, horizon: float | None) -> Array:
    return np.asarray(y["event"] & (y["time"] <= (math.inf if horizon is None else horizon)))


def _outranked(keys: Array, ranks: Array, weights: Array) -> Array:
    """Return, for each row, the weight of the rows with a lower key and a lower rank. An equal rank counts a half.

    The rows are put in the order of their keys, and then sorted by one bit of their ranks after another: n log n.
    """
    order = np.lexsort((-ranks, keys))
    ranks, weights, sums = ranks[order], weights[order], np.zeros(len(order))

    def before_in_run(values: Array, is_new: Array) -> Array:
        totals = values.cumsum() - values
        return np.asarray(totals - np.maximum.accumulate(totals * np.append(True, is_new)))

    for bit in reversed(range(int(ranks.max()).bit_length())):
        leading = ranks >> bit
        is_set = (leading & 1).astype(bool)
        sums += is_set * before_in_run(weights * ~is_set, (leading[1:] ^ leading[:-1]) > 1)
        moved = np.argsort(is_set, kind="stable")
        order, ranks, weights, sums = order[moved], ranks[moved], weights[moved], sums[moved]
    is_new_rank, is_new_key = np.diff(ranks) != 0, np.diff(keys[order]) != 0
    sums[order] = sums + (before_in_run(weights, is_new_rank) - before_in_run(weights, is_new_rank | is_new_key)) / 2
    return sums


def concordance(places: Array, may_be_first: Array, risks: Array, parts: Array, weights: Array) -> Measured:
    """Return the share of the pairs in one part whose earlier row has the higher risk. A tie in risk counts a half.

    ``places`` are whole numbers that order the rows in time. The earlier row of a pair must be one that
    ``may_be_first``.
    """
    ranks, n_places = np.unique(risks, return_inverse=True)[1], int(places.max()) + 1

    def with_later_rows(places: Array, ranks: Array, weights: Array) -> tuple[Array, Array]:
        keys = np.unique(parts * n_places - places, return_inverse=True)[1]
        by_key = np.bincount(keys, weights)
        earlier_parts = (by_part := np.bincount(parts, weights)).cumsum() - by_part
        # Another part's rows have either a higher key or a higher rank, and so never count.
        apart = np.unique(ranks - parts * len(ranks), return_inverse=True)[1] if parts.any() else ranks
        return _outranked(keys, apart, weights), (by_key.cumsum() - by_key)[keys] - earlier_parts[parts]

    firsts = weights * may_be_first
    wins, pairs = firsts * np.array(with_later_rows(places, ranks, weights))
    wins_as_later, pairs_as_later = weights * np.array(with_later_rows(-places, ranks.max() - ranks, firsts))
    if not pairs.sum() > 1e-12 * weights.sum() * firsts.max():
        return math.nan, np.full(len(weights), np.nan)
    value = min(1.0, max(0.0, wins.sum() / pairs.sum()))
    # Each pair has two rows, but a part's distance from the others must count only once.
    of_part = divide(np.bincount(parts, wins), np.bincount(parts, pairs), value)[parts]
    slopes = wins + wins_as_later - (of_part + value) / 2 * (pairs + pairs_as_later)
    return value, (slopes / pairs.sum()).round(15)


def concordance_index(y: Array, risks: Array, parts: Array, weights: Array) -> Measured:
    """Return Harrell's C. Where times tie, an event comes before a censoring."""
    places = 2 * np.unique(y["time"], return_inverse=True)[1] + ~y["event"]
    return concordance(places, y["event"], risks, parts, weights)


class Censoring:
    """Weights that let the rows whose state at a horizon is known stand for all, by Kaplan and Meier's curve."""

    def __init__(self, y: Array, horizon: float, weights: Array) -> None:
        self.is_case = events_by(y, horizon)
        is_beyond = y["time"] > horizon
        if not weights[is_beyond].any():  # follow-up was ended at the horizon itself
            is_beyond = (y["time"] >= horizon) & ~self.is_case
        self._is_lost, self._given = ~(self.is_case | is_beyond), weights
        self._steps = np.unique(np.where(is_beyond, np.inf, y["time"]), return_inverse=True)[1]
        by_step = np.bincount(self._steps, weights)
        self._staying = np.append(by_step[::-1].cumsum()[::-1][1:], 0)  # events come first at a tie
        self._exposed = self._staying + np.bincount(self._steps, weights * self._is_lost)
        followed = np.append(1, divide(self._staying, self._exposed, 1.0).cumprod())[self._steps]
        self.weights = divide(weights * ~self._is_lost, followed, 0.0)
        self.is_defined = bool(weights.any()) and math.isclose(self.weights.sum(), weights.sum(), rel_tol=1e-6)

    def measured(self, value: float, slopes: Array) -> Measured:
        """Add to slopes in these weights what each row does to the curve of censoring, from which they come."""
        if not self.is_defined:
            return math.nan, np.full(len(slopes), np.nan)
        later = np.append(np.bincount(self._steps, slopes)[::-1].cumsum()[::-1][1:], 0)
        if_lost = divide(later, self._exposed, 0.0)
        if_staying = np.append(0, (if_lost - divide(later, self._staying, 0.0)).cumsum())
        return value, slopes + self._given * (if_staying[self._steps] + self._is_lost * if_lost[self._steps])

    def mean(self, values: Array) -> Measured:
        mean = float(divide(self.weights @ values, self.weights.sum()))
        return self.measured(mean, divide(self.weights * (values - mean), self.weights.sum()))


def horizon_roc_auc(y: Array, risks: Array, parts: Array, weights: Array, horizon: float) -> Measured:
    known = Censoring(y, horizon, weights)
    return known.measured(*concordance(1 - known.is_case, known.is_case, risks, parts, known.weights))


def horizon_brier(y: Array, risks: Array, parts: Array, weights: Array, horizon: float) -> Measured:
    known = Censoring(y, horizon, weights)
    return known.mean((known.is_case - risks) ** 2)


def horizon_observed_over_expected(y: Array, risks: Array, parts: Array, weights: Array, horizon: float) -> Measured:
    known, expected = Censoring(y, horizon, weights), divide(weights @ risks, weights.sum())
    observed, slopes = known.mean(known.is_case)
    ratio = float(divide(observed, expected))
    return ratio, divide(slopes - ratio * divide(weights * (risks - expected), weights.sum()), expected)


MEASURES: dict[str, Callable[..., Measured]] = {
    one.__name__: one for one in (concordance_index, horizon_roc_auc, horizon_brier, horizon_observed_over_expected)
}


@dataclass(frozen=True)
class SurvivalScorer:
    """A scorer of a survival model, by the name of one of the measures."""

    measure: str
    horizon: float | None = None

    @property
    def sign(self) -> int:
        return -1 if self.measure == "horizon_brier" else 1

    @property
    def methods(self) -> tuple[str, ...]:
        """The responses that it can read, the best first. A measure that only ranks can do with a risk score."""
        if self.horizon is None:
            return (RISK_SCORE,)
        return (risk_by(self.horizon), *[RISK_SCORE] * (self.measure == "horizon_roc_auc"))

    @property
    def arguments(self) -> dict[str, float]:
        return {} if self.horizon is None else {"horizon": self.horizon}

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        y, weights = as_values(y, "y"), as_weights(sample_weight)
        Target(y, False).require("This metric", SURVIVAL)
        method = next((one for one in self.methods if has_response(estimator, one)), self.methods[0])
        risks = as_numbers(ask(estimator, method, X), "The predicted risk")
        parts, weights = np.zeros(len(y), dtype=np.intp), np.ones(len(y)) if weights is None else weights
        value, _ = MEASURES[self.measure](y, risks, parts, weights, **self.arguments)
        return self.sign * defined_or_warn(value, "It needs an event, and follow-up beyond that and any horizon.")


def make_horizon_scorer(metric: str, horizon: float) -> Any:
    """Make a scorer of the risk of an event by a given time, which allows for censoring. It works in any ``scoring=``.

    The risk comes from the model's ``predict_survival_function``, or from ``y_proba``. Without those, the AUC takes
    a plain risk score. Rows that were censored before the horizon are made up for by weights from the Kaplan-Meier
    curve of censoring among the scored rows. That assumes that censoring does not depend on the features.

    Parameters
    ----------
    metric : {"roc_auc", "brier", "observed_over_expected"}
        The cumulative/dynamic AUC; the Brier score, negated as any loss; or the Kaplan-Meier risk over the mean
        predicted one, which is ideally 1.
    horizon : float
        The time, in the units of ``y``. It must not lie beyond the follow-up of the scored rows or of the model.

    Returns
    -------
    callable
        A scorer of ``(estimator, X, y)``, where ``y`` is scikit-survival's structured array of event and time.

    References
    ----------
    McLernon, D. J. and others (2023). Assessing performance and clinical usefulness in prediction models with survival
    outcomes: practical guidance for Cox proportional hazards models. Annals of Internal Medicine 176.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_evalplus import evaluate_predictions
    >>> from sklearn_evalplus.metrics import make_horizon_scorer
    >>> y = np.array([(True, 1), (True, 2), (False, 4), (True, 5)], dtype=[("event", bool), ("time", float)])
    >>> evaluate_predictions(y, y_proba=[0.9, 0.3, 0.4, 0.1], scoring=make_horizon_scorer("roc_auc", 3)).score()
    0.75
    """
    check_option("metric", metric, ["roc_auc", "brier", "observed_over_expected"])
    if not is_number(horizon) or not 0 < horizon < math.inf:
        raise ValueError(f"horizon must be a positive time, in the units of y; got {horizon!r}.")
    return SurvivalScorer(f"horizon_{metric}", float(horizon))
