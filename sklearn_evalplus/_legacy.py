"""The private names under which releases 0.1.0 and 0.2.0 pickled their objects."""

import sys
import types
from collections import namedtuple
from dataclasses import fields
from typing import Any

from ._analyses.across_datasets import DatasetComparison
from ._analyses.bootstrap import BootstrapResult, bootstrap_score
from ._analyses.importance import ImportanceResult
from ._analyses.learning_curve import LearningCurveResult
from ._analyses.permutation import PermutationResult
from ._analyses.stability import StabilityResult, resampling_stability
from ._api.ensemble import FoldEnsembleClassifier
from ._api.nested import NestedCrossValidator
from ._data import Split
from ._inference.comparing import Settings
from ._inference.pairs import PairResult
from ._scoring.aggregation import Aggregation
from ._scoring.ranking import AveragePrecision, OneVsRestAuc, RocAuc
from ._scoring.rows import Outputs
from ._splitters._design import Design
from ._store.predictions import FitLog, Note, Predictions, Tuning
from ._store.scores import Scores
from ._store.upgrades import facts_in_notes
from ._tuning.decided import DecidedClassifier


class _OldRecord(Predictions):
    """Becomes ``Predictions`` as it is unpickled."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        kept = {field.name: state[field.name] for field in fields(Predictions) if field.name in state}
        logged = {field.name: state[field.name] for field in fields(FitLog) if field.name in state}
        old = state["design"]
        kept["splits"], kept["outputs"] = state["pairs"], Outputs(state["responses"])
        kept["design"] = Design.read(state["pairs"], len(state["target"].y), old.is_stratified, old.source)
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


# By old module: the names that are no longer found there.
_OLD_NAMES: dict[str, dict[str, Any]] = {
    "_data": {"Pair": Split},
    "_nested": {"NestedCrossValidator": NestedCrossValidator},
    "_resampling": {},
    "_resampling.bootstrap": {"BootstrapResult": BootstrapResult, "bootstrap_score": bootstrap_score},
    "_resampling.ensemble": {"FoldEnsembleClassifier": FoldEnsembleClassifier},
    "_resampling.stability": {"StabilityResult": StabilityResult, "resampling_stability": resampling_stability},
    "_api.bootstrap": {"BootstrapResult": BootstrapResult},
    "_api.stability": {"StabilityResult": StabilityResult},
    "_report.columns": {"_FlatTable": _FlatTable},
    "_report.importance": {"ImportanceSetting": namedtuple("ImportanceSetting", "a b c d e f")},
    "_results.across_datasets": {"DatasetComparison": DatasetComparison},
    "_results.importance": {"ImportanceResult": ImportanceResult},
    "_results.learning_curve": {"LearningCurveResult": LearningCurveResult},
    "_results.permutation": {"PermutationResult": PermutationResult},
    "_results.comparison": {"Settings": Settings},
    "_results.pairs": {"PairResult": PairResult},
    "_results.record": {"Note": Note, "Record": _OldRecord, "Tuning": Tuning},
    "_scoring.formulas": {kind.__name__: kind for kind in (AveragePrecision, OneVsRestAuc, RocAuc)},
    "_tuning.decision": {"DecidedClassifier": DecidedClassifier},
    "_results.scored": {"Scored": _OldScored},
}


def register_old_names() -> None:
    for name, members in _OLD_NAMES.items():
        path = f"{__package__}.{name}"
        vars(sys.modules.setdefault(path, types.ModuleType(path))).update(members)
