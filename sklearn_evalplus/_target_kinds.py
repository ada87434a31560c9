"""The kinds of target, and all that differs between them in words and defaults."""

from typing import NamedTuple

from ._responses import RISK_SCORE


class TargetKind(NamedTuple):
    """One kind of target. ``Target.kind`` says which a run has."""

    name: str  # as in the catalogue of metrics
    words: str
    metrics: tuple[str, ...]  # some that suit it; the first is the default
    stratified_by: str = ""  # what our own splits keep the shares of
    responses: tuple[str, ...] = ("predict",)  # those that are stored whatever the metrics
    row_word: str = "rows"


_OF_CLASSES = ("predict", "predict_proba", "decision_function")
CLASSES = TargetKind("classes", "one column of class labels", ("accuracy", "uar", "f1_macro"), "class", _OF_CLASSES)
LABELS = TargetKind("classes", "several columns of labels", ("accuracy", "f1_macro"), "", _OF_CLASSES)
VALUES = TargetKind("values", "a regression's values", ("r2", "neg_mean_absolute_error"))
SURVIVAL = TargetKind("survival", "survival times", ("concordance_index",), "event", ("predict", RISK_SCORE))
SCORES = TargetKind("scores", "one score for each item, and no labels or predictions", (), row_word="items")
