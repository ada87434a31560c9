"""The contract between the worker and a shortcut.

A shortcut gives the labels of separate fits, and their numbers to within 1e-9. Where it cannot be sure of that, it
leaves a member out, or raises, in ``serve`` or in ``respond``; the worker then fits that member in the plain way.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...._data import Array, RowSet
from ...._estimators import is_at_default
from ...identity.fingerprint import Fingerprinter
from ..inputs import Inputs

_NEAR = 1e-10


class Declined(Exception):
    """This answer might differ from that of a separate fit."""


class Work(NamedTuple):
    """One training set. ``inputs`` are shared, and must not be written to."""

    inputs: Inputs
    y: Array  # one column is flattened, and labels are plain strings or numbers
    given_y: Callable[[], Any]  # a copy of y as an estimator gets it
    sample_weight: Array | None
    memory: dict[Any, Any]  # lasts for the whole run

    @property
    def n_cells(self) -> int:
        return math.prod(self.inputs.train_shape())

    def fit(self, estimator: Any) -> Any:
        weights = {} if self.sample_weight is None else {"sample_weight": self.sample_weight}
        return estimator.fit(self.inputs.train(own=True), self.given_y(), **weights)


@dataclass
class Fitted:
    """A step that has been fitted, or that a shortcut answers for."""

    member: int  # its position among the estimators given to ``serve``
    respond: Callable[[str, RowSet], Any]  # the output of a method, such as "predict" or "transform", for these rows
    model: Any  # shows which methods exist, and classes_
    output: Any = None  # of a transformer's fit_transform
    # Whether its numbers for these rows may differ from a separate fit's in their last digits; None if they never do.
    may_round: Callable[[RowSet], bool] | None = None


class Shortcut(ABC):
    """Serves a family of estimators that differ only in the ``varied`` parameters."""

    classes: ClassVar[tuple[type, ...]]
    varied: ClassVar[tuple[str, ...]]  # the parameters in which the members of a family may differ
    known: ClassVar[str]  # all other parameters that the shortcut has been checked with
    is_final: ClassVar[bool] = True  # whether it stands for the last step, or for a transformer
    takes_weights: ClassVar[bool] = False
    fewest_members: ClassVar[int] = 2
    fits_each_member: ClassVar[bool] = False  # whether each still counts as a fit

    def serves(self, estimator: Any, arguments: Mapping[str, str]) -> bool:
        """Not a subclass, metadata that it does not handle, or an unknown parameter that has been set."""
        if type(estimator) not in self.classes:
            return False
        if not arguments.keys() <= ({"sample_weight"} if self.takes_weights else set()):
            return False
        if not all(is_at_default(estimator, name, value) for name, value in self.unknown(estimator).items()):
            return False
        return self.accepts(estimator)

    def unknown(self, estimator: Any) -> dict[str, Any]:
        known = {*self.varied, *self.known.split()}
        return {name: value for name, value in estimator.get_params(deep=False).items() if name not in known}

    @abstractmethod
    def accepts(self, estimator: Any) -> bool:
        """Refuse invalid values of the varied parameters too, so that they fail as they would alone."""

    @abstractmethod
    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        """Yield members in any order, and leave them unfitted. Each is used up before the next is asked for."""

    def size_of(self, work: Work) -> float:
        """Roughly the multiplications that ``serve`` takes, if a small problem should run on one thread."""
        return math.inf

    def prepare(self, estimator: Any, X: Any, memory: dict[Any, Any]) -> None:  # noqa: B027
        """For a pipeline's first step: do, before any task starts, what depends on no training set."""


def decline_near_ties(scores: Array) -> None:
    """Rounding could put scores that are almost equal in another order than a separate fit gives them."""
    ordered = np.sort(scores.reshape(len(scores), -1), axis=0)
    is_close = np.diff(ordered, axis=0) <= _NEAR * np.abs(ordered).max()
    is_certain = (np.diff(ordered, axis=0) == 0) & ((ordered[1:] == 0) | (ordered[1:] == 1))  # a unanimous vote
    if (is_close & ~is_certain).any():
        raise Declined


@contextmanager
def unchanged(X: Any) -> Iterator[None]:
    """Decline if the user's code writes to ``X``, which would then have changed what other steps read."""
    before = Fingerprinter()(X)
    yield
    if Fingerprinter()(X) != before:
        raise Declined


def ascending(members: list[Any], parameter: str) -> list[tuple[int, Any]]:
    """Each member's position and value, from the least value up."""
    return sorted(((i, getattr(member, parameter)) for i, member in enumerate(members)), key=lambda pair: pair[1])
