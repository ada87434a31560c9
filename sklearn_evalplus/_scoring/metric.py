"""One metric, bound to the weights or other metadata that it takes."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import config_context

from .._data import Array, PickledByFields, Responses, Target, codes_by_appearance, take_metadata
from .._responses import horizon_of
from .._target_kinds import SURVIVAL, VALUES
from . import catalogue
from .formulas import Formula, RowMean
from .stand_in import RESPONSE_METHODS, AbsentInput, StoredModel
from .titles import title_of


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

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"needs_estimator": state.get("is_live"), **state})  # its name in release 0.1.0

    @property
    def known(self) -> catalogue.KnownMetric:
        return catalogue.KNOWN_METRICS.get(self.function or "", catalogue.UNKNOWN_METRIC)

    @cached_property
    def formula(self) -> Formula | None:
        if not self.is_vectorised or self.known.formula is None or self.options.get("unusual"):
            return None
        return self.known.formula(self.options, self.n_classes)

    @property
    def wanted_methods(self) -> tuple[str, ...]:
        return self.methods or RESPONSE_METHODS[:3]

    @property
    def weights(self) -> Array | None:
        return self.metadata.get("sample_weight")

    @property
    def range(self) -> tuple[float, float]:
        """The bounds of the unsigned value."""
        bounds: tuple[float, float] = self.options.get("range", self.known.range)
        return bounds

    @property
    def is_accuracy(self) -> bool:
        return self.known.is_accuracy and self.n_classes > 0

    @property
    def is_share(self) -> bool:
        """Whether each row counts as 0 or as 1."""
        return self.is_accuracy or "is_share" in self.options

    @property
    def horizon(self) -> float | None:
        return self.options.get("horizon")

    @property
    def is_row_mean(self) -> bool:
        return self.known.is_row_mean

    @property
    def has_row_losses(self) -> bool:
        """Whether its value on a part is the mean of one loss for each row."""
        return self.is_row_mean or self.known.is_cost or "averages_rows" in self.options

    @property
    def is_biased_on_few_rows(self) -> bool:
        """Whether its mean over small sets of rows may differ from its value on all of them, as for R² or F1."""
        if self.known.is_ranking:  # a share of pairs is not
            return self.known.has_positive_class
        is_recall = self.known.averages_recalls or self.known.ratio == "specificity"
        return not (self.has_row_losses or is_recall or "sums" in self.options)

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
        return (self.known.is_ranking and self.methods != ("predict",)) or "ranks" in self.options

    @property
    def may_rank(self) -> bool:
        """Whether a tiny change in a prediction could change the score by much, by breaking a tie."""
        return self.formula is None or self.known.is_ranking or self.function == "spearman"

    @property
    def ratio(self) -> str | None:
        """``"recall"``, ``"precision"`` and so on, if this is such a measure of one class."""
        is_binary = self.options.get("average", "binary") == "binary" and self.formula is not None
        return self.known.ratio if is_binary else None

    @property
    def positive(self) -> int | None:
        """The position of the positive class, if the value depends on which class that is."""
        is_averaged = self.known.ratio is not None and self.options.get("average", "binary") != "binary"
        is_of_one_class = self.known.has_positive_class and not is_averaged
        return self.options.get("positive") if is_of_one_class and self.n_classes == 2 else None

    @property
    def ratio_class(self) -> int:
        """The position of the class whose recall, precision or the like this is."""
        positive: int = self.options.get("positive", 1)
        return 1 - positive if self.known.is_of_negatives else positive

    def require_direction(self, purpose: str) -> None:
        if self.known.ideal is not None:
            other = "neg_log_loss" if self.n_classes else (VALUES if self.horizon is None else SURVIVAL).metrics[0]
            raise ValueError(
                f"{self.title} is best at {self.known.ideal:g}, not at its greatest, so it cannot {purpose}. Put "
                f'another metric first, such as "{other}", and report this one beside it.'
            )

    @cached_property
    def title(self) -> str:
        """The name of the unsigned value, for people. A name that the user gave it stays."""
        if self.name == "score" and self.function:
            average = self.options.get("average", "binary")
            title = title_of(self.function + f"_{average}" * (average != "binary"))
            return title if self.horizon is None else f"{title} at {self.horizon:g}"
        is_ours = self.function not in (None, "score") and self.name in catalogue.SCORER_NAMES
        return title_of(self.name) if is_ours else self.name.removeprefix("neg_") if self.sign < 0 else self.name

    def with_weights(self, weights: Array | None) -> "Metric":
        """Return the metric with other weights, if it takes any."""
        return self if self.weights is None else replace(self, metadata={**self.metadata, "sample_weight": weights})

    def counted(self, rows: Array) -> Array:
        """Return those of these rows whose weight is not zero."""
        return rows if self.weights is None else rows[self.weights[rows] > 0]

    def weights_of(self, rows: Array) -> Array:
        return np.ones(len(rows)) if self.weights is None else np.asarray(self.weights[rows])

    def is_like(self, other: "Metric") -> bool:
        """Return whether both are known to measure the same thing."""
        is_known = self.function is not None and not self.options.get("unusual")
        same_function = (self.function, self.sign) == (other.function, other.sign)
        if self.function is not None and self.known.targets != "scores":  # whose options only describe their range
            same_function &= dict(self.options) == dict(other.options)
        return same_function and (is_known or self.description == other.description)

    def response_of(self, responses: Responses) -> Array:
        # A risk score does not stand in for the curves that a model has. A table may have named no horizon.
        has_curves = self.horizon is not None and any(map(horizon_of, responses))
        methods = (
            self.methods
            if self.horizon is None
            else (self.methods[0], "predict_proba", *self.methods[1:] * (not has_curves))
        )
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
        if self.weights is not None:
            weights = self.weights[rows] if weights is None else self.weights[rows] * weights
        inputs = self.read(target, rows, responses)
        if (
            inputs is not None
            and self.formula
            and (self.scorer is None or self.formula.rounds_alike(inputs[1], weights))
        ):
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

    def per_row(self, target: Target, rows: Array, responses: Responses) -> Array:
        """Return a signed value for each row, whose weighted mean is the score of these rows."""
        inputs = self.read(target, rows, responses)
        if inputs is not None and isinstance(self.formula, RowMean):
            return self.sign * self.formula.per_row(*inputs)
        weights, values = self.weights_of(rows), np.zeros(len(rows))
        if not self.known.is_cost:
            for i in np.flatnonzero(weights):
                values[i] = self.score(target, rows[[i]], take_responses(responses, np.array([i])))
            return values
        truth, predicted = target.y[rows], responses["predict"]
        cells = target.codes[rows] * len(rows) + codes_by_appearance(predicted)
        perfect = self.score(target, rows, {"predict": truth})
        for members in (cells == cell for cell in np.unique(cells[weights > 0])):
            fall = perfect - self.score(target, rows, {"predict": np.where(members, predicted, truth)})
            values[members] = perfect - fall * weights.sum() / weights[members].sum()
        return values


def take_responses(responses: Responses, positions: Array) -> Responses:
    return {method: response[positions] for method, response in responses.items()}


def _number(value: Any) -> float:
    if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
        raise ValueError(f"A scorer must return one number; got {value!r}.")
    return float(np.asarray(value).item())
