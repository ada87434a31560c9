"""The trial of a shortcut: once in every run, one step that it served is also fitted plainly, and the two must agree.

A shortcut declines what it is known to get wrong. The trial catches what nobody foresaw, such as a library's change.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._data.arrays import is_sparse

TrialOutputs = Mapping[str, Any]  # the name of a method -> its output on the trial's rows

_TOLERANCE = 1e-8  # relative to the largest output
_SINGLE_PRECISION_TOLERANCE = 1e-4
_APPROXIMATE_TOLERANCE = 0.5  # of the outputs' standard deviation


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
