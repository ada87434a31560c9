"""The contract between the worker and a shortcut.

A shortcut gives the labels of separate fits, and their numbers to within 1e-9. Where it cannot be sure of that, it
leaves a member out, or raises, in ``serve`` or in ``respond``; the worker then fits that member in the plain way.
An approximate shortcut makes no such promise, and never serves a model that is tested or returned.
Once in every run, one step that it served is also fitted plainly, and the two must agree. That trial catches what
nobody foresaw, such as a change in a library.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from ...._data.arrays import Array, RowSet, is_sparse
from ...._estimators import is_at_default, loaded
from ...._validation import is_integer, is_number
from ...fingerprint import Fingerprinter
from ..inputs import Inputs

T = TypeVar("T")
_NEAR = 1e-10
INVALID = "a value is invalid"
TrialOutputs = Mapping[str, Any]  # the name of a method -> its output on the trial's rows

_TOLERANCE = 1e-8  # relative to the largest output
_SINGLE_PRECISION_TOLERANCE = 1e-4
_APPROXIMATE_TOLERANCE = 0.5  # of the outputs' standard deviation


class Declined(Exception):
    """This answer might differ from that of a separate fit. The message says why."""


class Work(NamedTuple):
    """One training set. ``inputs`` are shared, and must not be written to."""

    inputs: Inputs
    y: Array  # one column is flattened, and labels are plain strings or numbers
    given_y: Callable[[], Any]  # a copy of y as an estimator gets it
    sample_weight: Array | None
    memory: dict[Any, Any]  # lasts for the whole run
    is_final: bool  # whether the members are the last step
    memo: dict[Any, Any] | None = None  # while several targets are fitted on these inputs
    later_steps: Set[type] = frozenset()  # the classes of the steps that follow the members

    def once(self, key: Any, compute: Callable[[], T]) -> T:
        """Return something that does not depend on the target, and keep it for any other targets."""
        if self.memo is None:
            return compute()
        if key not in self.memo:
            self.memo[key] = compute()
        found: T = self.memo[key]
        return found

    @property
    def n_cells(self) -> int:
        return math.prod(self.inputs.train_shape())

    def fit(self, estimator: Any) -> Any:
        weights = {} if self.sample_weight is None else {"sample_weight": self.sample_weight}
        return estimator.fit(self.inputs.train(own=True), self.given_y(), **weights)

    def respond(self, model: Any, method: str, rows: RowSet, own: bool = False) -> Any:
        return getattr(model, method)(self.inputs.part(rows, own=own))


@dataclass
class Fitted:
    """A step that has been fitted, or that a shortcut answers for."""

    member: int  # its position among the estimators given to ``serve``
    respond: Callable[[str, RowSet], Any]  # the output of a method, such as "predict" or "transform", for these rows
    model: Any  # shows which methods exist, and classes_
    output: Any = None  # of a transformer's fit_transform
    # Whether its numbers for these rows may differ from a separate fit's in their last digits; None if they never do.
    may_round: Callable[[RowSet], bool] | None = None
    is_own_fit: bool | None = None  # whether it took a fit of its own; by default only the first member did


class Shortcut(ABC):
    """Serves siblings, which are estimators that differ only in the ``varied`` parameters."""

    name: ClassVar[str]  # for users
    classes: ClassVar[tuple[type | str, ...]]  # another library's as "module.Class", so that it need not be imported
    varied: ClassVar[tuple[str, ...]]  # the parameters in which the siblings may differ
    known: ClassVar[str]  # all other parameters that the shortcut has been checked with
    serves_last_step: ClassVar[bool] = True
    serves_transformer: ClassVar[bool] = False
    is_approximate: ClassVar[bool] = False
    takes_weights: ClassVar[bool] = False
    fewest_members: ClassVar[int] = 2
    shares_across_targets: ClassVar[bool] = False  # through Work.once, so that it pays for a single member too
    alters_every_fit: ClassVar[bool] = False  # not even the first member is fitted in the plain way

    def is_for(self, estimator: Any) -> bool:
        """Return whether the estimator is of one of ``classes``, and of no subclass, which could do anything."""
        return type(estimator) in self._loaded_classes()

    def is_for_a_parent_of(self, estimator: Any) -> bool:
        return isinstance(estimator, self._loaded_classes()) and not self.is_for(estimator)

    def _loaded_classes(self) -> tuple[type, ...]:
        return tuple(filter(None, (loaded(kind) if isinstance(kind, str) else kind for kind in self.classes)))

    def obstacle(self, estimator: Any, arguments: Mapping[str, str]) -> str | None:
        """Return why this shortcut cannot serve the estimator with these fit parameters, or None if it can."""
        if others := arguments.keys() - ({"sample_weight"} if self.takes_weights else set()):
            return f"the fit takes {min(others)}"
        for name, value in self.unknown(estimator).items():
            if not self.is_unset(estimator, name, value):
                return f"{name} is set"
        return next((reason for reason, holds in self.conditions(estimator).items() if not holds), None)

    def is_unset(self, estimator: Any, name: str, value: Any) -> bool:
        return is_at_default(estimator, name, value)

    def unknown(self, estimator: Any) -> dict[str, Any]:
        known = {*self.varied, *self.known.split()}
        return {name: value for name, value in estimator.get_params(deep=False).items() if name not in known}

    def fixed(self, estimator: Any) -> dict[str, Any]:
        """Return the part of the estimator's state that all its siblings share."""
        return {name: value for name, value in vars(estimator).items() if name not in self.varied}

    @abstractmethod
    def conditions(self, estimator: Any) -> dict[str, Any]:
        """Return what must hold, each under the reason to give if it does not.

        Refuse invalid values of the varied parameters too, so that they fail as they would alone.
        """

    @abstractmethod
    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        """Yield members in any order, and leave them unfitted. Each is used up before the next is asked for."""

    def solve_targets(self, members: list[Any], work: Work, targets: Array) -> Iterator[Callable[[RowSet], Array]]:
        """Yield, for each member in turn, a function from rows to the linear outputs of a fit to each of the targets.

        ``targets`` is targets by rows, of values or of class codes. The outputs are targets by rows by columns, with
        one column for a regression or two classes, and NaN for a target that needs a fit of its own.
        """
        raise Declined("it fits one target at a time")

    def size_of(self, work: Work) -> float:
        """Return roughly the multiplications that ``serve`` takes. A small problem is run on one thread."""
        return math.inf

    def prepare(self, estimator: Any, X: Any, memory: dict[Any, Any]) -> None:  # noqa: B027
        """Do, before any task starts, the work of a pipeline's first step that depends on no training set."""


def is_count(value: Any, least: int = 1) -> bool:
    return bool(is_integer(value) and value >= least)


def is_positive(value: Any) -> bool:
    return bool(is_number(value) and 0 < value < math.inf)


def has_near_ties(scores: Array) -> Array:
    """Return, for each of several tables of rows by columns, whether rounding could put its rows in another order."""
    ordered = np.sort(scores.reshape(*scores.shape[:2], -1), axis=1)
    gaps, upper = np.diff(ordered, axis=1), ordered[:, 1:]
    is_close = gaps <= _NEAR * np.abs(ordered).max(axis=(1, 2), keepdims=True)
    is_certain = (gaps == 0) & ((upper == 0) | (upper == 1))  # a unanimous vote
    return np.asarray((is_close & ~is_certain).any(axis=(1, 2)))


def decline_near_ties(scores: Array) -> None:
    if has_near_ties(scores[None])[0]:
        raise Declined("rounding could reorder tied scores")


@contextmanager
def unchanged(X: Any) -> Iterator[None]:
    """Decline if the user's code writes to ``X``, which would then have changed what other steps read."""
    before = Fingerprinter()(X)
    yield
    if Fingerprinter()(X) != before:
        raise Declined("a step writes to its input")


def ascending(members: list[Any], parameter: str) -> list[tuple[int, Any]]:
    """Return each member's position and value, from the least value up."""
    return sorted(((i, getattr(member, parameter)) for i, member in enumerate(members)), key=lambda pair: pair[1])


def are_flags(*values: Any) -> bool:
    return all(isinstance(value, bool | np.bool_) for value in values)


def has_valid_seed(estimator: Any) -> bool:
    seed = estimator.random_state
    return seed is None or isinstance(seed, np.random.RandomState) or (is_count(seed, 0) and seed < 2**32)


class ShortcutId(NamedTuple):
    """A shortcut for one class of estimator."""

    estimator: str
    shortcut: str


def agrees(served: TrialOutputs, fit_plainly: Callable[[bool], TrialOutputs], is_approximate: bool) -> bool:
    """Return whether a shortcut's outputs are those of a plain fit.

    ``fit_plainly`` makes such a fit, with another seed if it is given True. Where two plain fits differ from each
    other, the estimator draws at random, and the shortcut may differ by a few times as much.
    """
    plain = fit_plainly(False)
    gaps = {name: _gap(served[name], plain[name], is_approximate) for name in served}
    if not any(gaps.values()):
        return True
    again = fit_plainly(is_approximate)
    by_chance = {name: _gap(again[name], plain[name], is_approximate) for name in served}
    if any(by_chance.values()) and not is_approximate:
        return True
    return all(gaps[name] <= 3 * by_chance[name] for name in served)


def _gap(ours: Any, plain: Any, is_approximate: bool) -> float:
    """Return how far two outputs are apart, or 0 if that is within the tolerance."""
    if np.shape(ours)[:1] != np.shape(plain)[:1] or np.prod(np.shape(ours)) != np.prod(np.shape(plain)):
        return np.inf
    if is_sparse(ours) and is_sparse(plain):
        ours, plain = np.append((ours - plain).data, 0), np.append(plain.data, 0)
        return float(np.abs(ours).max() > _tolerance(plain) * np.abs(plain).max())
    ours, plain = (np.ravel(one.toarray() if is_sparse(one) else np.asarray(one)) for one in (ours, plain))
    if plain.dtype.kind != "f" or ours.dtype.kind != "f":
        return float(not is_approximate and list(map(repr, ours.tolist())) != list(map(repr, plain.tolist())))
    is_finite = np.isfinite(plain)
    if not np.array_equal(ours[~is_finite], plain[~is_finite], equal_nan=True) or np.isnan(ours[is_finite]).any():
        return np.inf
    errors, plain = np.abs(ours[is_finite] - plain[is_finite]), plain[is_finite]
    if errors.max(initial=0) <= _tolerance(plain) * np.abs(plain).max(initial=1):
        return 0.0
    if not is_approximate:
        return float(errors.max())
    return float(errors.mean()) if errors.mean() > _APPROXIMATE_TOLERANCE * plain.std() + 1e-2 else 0.0


def _tolerance(values: Any) -> float:
    return _SINGLE_PRECISION_TOLERANCE if values.dtype == np.float32 else _TOLERANCE
