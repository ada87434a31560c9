"""One metric, bound to the weights or other metadata that it takes."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import config_context

from .._data.arrays import Array, PickledByFields, Responses, take_metadata
from .._data.responses import horizon_of
from .._data.targets import SURVIVAL, VALUES, Target
from . import catalogue
from .formulas import Formula, RowMean
from .stand_in import RESPONSE_METHODS, AbsentInput, NeedsEstimator, StoredModel


@dataclass(frozen=True, eq=False)
class Metric(PickledByFields):
    """A scorer, and what is known of it. Scores are always signed so that greater is better, as in scikit-learn."""

    name: str
    scorer: Any  # None in a result that was saved, if it could not be kept
    slot: str  # where the engine files this scorer's values
    methods: tuple[str, ...] = ()  # the first that a model has is read; empty if the scorer may read any
    needs_estimator: bool = False  # whether it is given the real model and X
    sign: int = 1
    function: str | None = None  # its name in the catalogue, if it is known there
    options: Mapping[str, Any] = field(default_factory=dict)
    n_classes: int = 0
    is_vectorised: bool = False
    metadata: Mapping[str, Any] = field(default_factory=dict)  # for all rows
    description: str = ""  # of the scorer
    key: str | None = None  # the entry to take from a scorer that returns a dict
    own_traits: Mapping[str, Any] = field(default_factory=dict)  # the traits that differ from the catalogue's

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "own_traits" not in state:  # release 0.1.0
            state = {"needs_estimator": state["is_live"], **state, **traits_among(state["options"])}
        super().__setstate__(state)

    @cached_property
    def traits(self) -> catalogue.Traits:
        return replace(catalogue.KNOWN_METRICS.get(self.function or "", catalogue.UNKNOWN_METRIC), **self.own_traits)

    def with_traits(self, **traits: Any) -> "Metric":
        return replace(self, own_traits={**self.own_traits, **traits})

    @cached_property
    def formula(self) -> Formula | None:
        if not self.is_vectorised or self.traits.formula is None or self.traits.is_unusual:
            return None
        if self.traits.has_columns and not self.n_classes:
            return catalogue.formula_of_columns(self.traits, self.options)
        return self.traits.formula(self.options, self.n_classes)

    @property
    def wanted_methods(self) -> tuple[str, ...]:
        return self.methods or RESPONSE_METHODS[:3]

    @property
    def sample_weight(self) -> Array | None:
        return self.metadata.get("sample_weight")

    @property
    def range(self) -> tuple[float, float]:
        """The bounds of the unsigned value."""
        return self.traits.range

    @property
    def is_accuracy(self) -> bool:
        return self.traits.is_accuracy and self.n_classes > 0

    @property
    def is_share(self) -> bool:
        """Whether each row counts as 0 or as 1."""
        return self.is_accuracy or self.traits.is_share

    @property
    def horizon(self) -> float | None:
        return self.options.get("horizon")

    @property
    def reads_labels(self) -> bool:
        """Whether it may depend on the predicted labels of one column of classes."""
        return self.n_classes > 0 and "predict" in self.wanted_methods and not self.is_ranking

    @property
    def is_class_wise(self) -> bool:
        """Whether a part that lacks a class gets a misleading score, as far as is known."""
        return self.n_classes > 0 and not (self.is_accuracy or isinstance(self.formula, RowMean))

    @property
    def is_ranking(self) -> bool:
        """Whether it compares the scores of different rows, which is meaningful only if one model gave them."""
        return self.traits.is_ranking

    @property
    def may_rank(self) -> bool:
        """Whether a tiny change in a prediction could change the score by much, by breaking a tie."""
        return self.formula is None or self.traits.is_ranking or self.function == "spearman"

    @property
    def ratio(self) -> str | None:
        """``"recall"``, ``"precision"`` and so on, if this is such a measure of one class."""
        is_binary = self.options.get("average", "binary") == "binary" and self.formula is not None
        return self.traits.ratio if is_binary else None

    @property
    def positive(self) -> int | None:
        """The position of the positive class, if the value depends on which class that is."""
        is_averaged = self.traits.ratio is not None and self.options.get("average", "binary") != "binary"
        is_of_one_class = self.traits.has_positive_class and not is_averaged
        return self.options.get("positive") if is_of_one_class and self.n_classes == 2 else None

    @property
    def ratio_class(self) -> int:
        """The position of the class whose recall, precision or the like this is."""
        positive: int = self.options.get("positive", 1)
        return 1 - positive if self.traits.is_of_negatives else positive

    def require_direction(self, purpose: str) -> None:
        if self.traits.ideal is not None:
            other = "neg_log_loss" if self.n_classes else (VALUES if self.horizon is None else SURVIVAL).metrics[0]
            raise ValueError(
                f"{self.title} is best at {self.traits.ideal:g}, not at its greatest, so it cannot {purpose}. Put "
                f'another metric first, such as "{other}", and report this one beside it.'
            )

    @cached_property
    def title(self) -> str:
        """The name of the unsigned value, for people. A name that the user gave it stays."""
        if self.name == "score" and self.function:
            average, weight = self.options.get("average", "binary"), self.options.get("beta", self.options.get("alpha"))
            title = catalogue.title_of(self.function + f"_{average}" * (average != "binary"))
            if self.traits.ratio == "f":
                return title if weight is None else title.replace("F-score", f"F{weight:g}")
            point = self.options.get("horizon", self.options.get("threshold", weight))
            return title if point is None else f"{title} at {point:g}"
        is_ours = self.function not in (None, "score") and self.name in catalogue.SCORER_NAMES
        return catalogue.title_of(self.name) if is_ours else self.name.removeprefix("neg_" * (self.sign < 0))

    def without_scorer(self) -> "Metric":
        weights = {} if self.sample_weight is None else {"sample_weight": self.sample_weight}
        return replace(self, scorer=None, metadata=weights)

    def with_weights(self, weights: Array | None) -> "Metric":
        """Return the metric with other weights, if it takes any."""
        metadata = {**self.metadata, "sample_weight": weights}
        return self if self.sample_weight is None else replace(self, metadata=metadata)

    def is_like(self, other: "Metric") -> bool:
        """Return whether both are known to measure the same thing."""
        is_known = self.function is not None and not self.traits.is_unusual
        is_same = (self.function, self.sign, dict(self.options)) == (other.function, other.sign, dict(other.options))
        return is_same and (is_known or self.description == other.description)

    def response_of(self, responses: Responses) -> Array:
        # A risk score does not stand in for the curves that a model has. A table may have named no horizon.
        methods = self.methods
        if self.horizon is not None:
            methods = methods[0], "predict_proba", *methods[1:] * (not any(map(horizon_of, responses)))
        for method in methods:
            if method in responses:
                return responses[method]
        if self.horizon is not None:
            raise AttributeError(f"the risk by {self.horizon:g} was not stored. Pass the metric when evaluating.")
        raise AttributeError(f"{self.name!r} needs {' or '.join(self.methods)}, which the model did not give.")

    def read(self, target: Target, rows: Array, responses: Responses) -> tuple[Array, Array] | None:
        """Return the inputs of the fast formula, or None where the scorer has to be called."""
        return None if self.formula is None else self.formula.read(target, rows, self.response_of(responses))

    def score(self, target: Target, rows: Array, responses: Responses, weights: Array | None = None) -> float:
        """Score stored responses. ``weights``, one for each of ``rows``, multiply the metric's own."""
        if self.sample_weight is not None:
            weights = self.sample_weight[rows] if weights is None else self.sample_weight[rows] * weights
        inputs = self.read(target, rows, responses)
        if inputs and self.formula and (self.scorer is None or self.formula.rounds_alike(inputs[1], weights)):
            return self.sign * self.formula.one(*inputs, weights)
        if self.scorer is None:
            raise ValueError(f"The scorer of {self.name!r} was not kept with this result. Pass it to rescore().")
        return self.pick(self.replay(target, rows, responses, weights))

    def score_targets(self, target: Target, donors: Array, responses: Responses) -> Array:
        """Score several targets at once, unweighted. ``donors`` is targets by rows: the rows whose values each has."""
        flat = {method: one.reshape(donors.size, *one.shape[2:]) for method, one in responses.items()}
        inputs = self.read(target, donors.ravel(), flat)
        if inputs is None or self.formula is None or not self.formula.rounds_alike(inputs[1], None):
            by_target = ({method: one[i] for method, one in responses.items()} for i in range(len(donors)))
            return np.array([self.score(target, rows, one) for rows, one in zip(donors, by_target, strict=True)])
        return self.sign * self.formula.by_target(*(one.reshape(*donors.shape, *one.shape[1:]) for one in inputs))

    def replay(self, target: Target, rows: Array, responses: Responses, weights: Array | None = None) -> Any:
        if self.methods:
            self.response_of(responses)  # its error is clearer than the scorer's
        truth = target.take(rows) if target.is_given_plainly and self.function is None else target.y[rows]
        return self.call(StoredModel(target, responses), AbsentInput(), truth, target, rows, weights)

    def call(self, model: Any, X: Any, y: Any, target: Target, rows: Array, weights: Array | None = None) -> Any:
        """Call the scorer itself, and return its number or its dict of numbers."""
        metadata = take_metadata(self.metadata, rows, len(target.y))
        if weights is not None:
            metadata["sample_weight"] = weights
        with config_context(enable_metadata_routing=True) if metadata.keys() - {"sample_weight"} else nullcontext():
            value = self.scorer(model, X, y, **metadata)
        return {str(k): _number(v) for k, v in value.items()} if isinstance(value, Mapping) else _number(value)

    def pick(self, value: float | Mapping[str, float]) -> float:
        if not isinstance(value, Mapping):
            return value
        if self.key is not None and self.key not in value:
            raise ValueError(f"The scorer returned {list(value)}, without {self.key!r}.")
        return value[self.key or next(iter(value))]


def traits_among(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields ``options`` and ``own_traits`` of a metric that was stored before release 0.4.0."""
    names = {"unusual": "is_unusual", "ranks": "is_ranking", "averages_rows": "is_row_mean", "sums": "is_sum"}
    names |= {name: name for name in ("range", "is_share", "may_favour_a_class")}
    traits = {names[name]: value for name, value in options.items() if name in names}
    return {"options": {name: value for name, value in options.items() if name not in names}, "own_traits": traits}


def _number(value: Any) -> float:
    if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
        raise ValueError(f"A scorer must return one number; got {value!r}.")
    return float(np.asarray(value).item())


def score_or_nan(
    metric: Metric, target: Target, rows: Array, responses: Responses, weights: Array | None = None
) -> float:
    """Score some rows, and return NaN if the metric is undefined on them."""
    try:
        return metric.score(target, rows, responses, weights)
    except (NeedsEstimator, AttributeError, MemoryError):
        raise
    except Exception:  # the user's own function may raise anything on rows that it did not expect
        return math.nan
