"""Open the pickles of earlier releases, which name private modules and classes that have since moved."""

import sys
import types
from collections import namedtuple
from dataclasses import fields
from typing import Any

from .._data.arrays import Split
from .._scoring.aggregation import Aggregation
from .._scoring.predictions import FitLog, Predictions
from .._scoring.rows import Outputs
from .._scoring.scores import Scores
from .._splitters._design import Design
from .upgrades import facts_in_notes


class _OldRecord(Predictions):
    """Becomes ``Predictions`` as it is unpickled."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        kept = {field.name: state[field.name] for field in fields(Predictions) if field.name in state}
        logged = {field.name: state[field.name] for field in fields(FitLog) if field.name in state}
        old, splits = state["design"], state["pairs"]
        kept["splits"], kept["outputs"] = splits, Outputs(state["responses"])
        kept["design"] = Design.read(splits, len(state["target"].y), old.is_stratified, old.source, (), old.is_ordered)
        logged |= facts_in_notes([note.code for note in state["notes"]])
        kept["log"] = FitLog(**logged)
        _become(self, Predictions(**kept))


class _OldScored(Scores):
    """Becomes ``Scores`` as it is unpickled."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        kept = {field.name: state[field.name] for field in fields(Scores) if field.name in state}
        aggregation = Aggregation.pooled(state["pooled_because"]) if state["pooled_because"] else Aggregation()
        _become(self, Scores(predictions=state["record"], aggregation=aggregation, **kept))


class _FlatTable(dict[str, Any]):
    """The table of predictions of release 0.3.0, in which a whole ``y_true`` of several columns could be looked up."""

    _unlisted: dict[str, Any]

    def __missing__(self, name: str) -> Any:
        return self._unlisted[name]


def _become(old: Any, new: Any) -> None:
    vars(old).update(vars(new))
    object.__setattr__(old, "__class__", type(new))


_OLD_MODULES = """
    _api.bootstrap _api.stability _data _nested _report.columns _report.importance _resampling _resampling.bootstrap
    _resampling.ensemble _resampling.stability _results.across_datasets _results.comparison _results.equivalence
    _results.importance _results.labels _results.learning_curve _results.pairs _results.permutation _results.record
    _results.sample_size _results.scored _results.sites _results.subgroups _scoring.formulas _scoring.probabilities
    _scoring.survival _splitters._bootstrap _store _store.predictions _store.scores _tuning _tuning.decided
    _tuning.decision _tuning.early_stopping _tuning.threshold _inference.comparing stats._labels
    metrics._agreement metrics._lift _scoring.regression
"""
_RENAMED = {
    "Pair": Split,
    "Record": _OldRecord,
    "Scored": _OldScored,
    "ImportanceSetting": namedtuple("ImportanceSetting", "a b c d e f"),
}
_PACKAGE = __name__.partition(".")[0]


def _find(name: str) -> Any:
    """Return this package's class or function of that name, wherever it now is."""
    modules = (module for path, module in list(sys.modules.items()) if path.startswith(f"{_PACKAGE}."))
    for found in (_RENAMED.get(name), *(vars(module).get(name) for module in modules)):
        if callable(found) and found.__module__.startswith(_PACKAGE) and not name.startswith("__"):
            return found
    raise AttributeError(name)


def register_old_modules() -> None:
    for path in (f"{_PACKAGE}.{name}" for name in _OLD_MODULES.split()):
        vars(sys.modules.setdefault(path, types.ModuleType(path)))["__getattr__"] = _find
