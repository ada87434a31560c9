"""The kinds of target, and all that differs between them in words and defaults."""

from typing import NamedTuple


class TargetKind(NamedTuple):
    """One kind of target. ``Target.kind`` says which a run has."""

    name: str  # as in the catalogue of metrics
    words: str
    metrics: tuple[str, ...]  # some that suit it; the first is the default
    stratified_by: str = "the target"
    row_word: str = "rows"


CLASSES = TargetKind("classes", "one column of class labels", ("accuracy", "uar", "f1_macro"), "class")
LABELS = TargetKind("classes", "several columns of labels", ("accuracy", "f1_macro"), "class")
VALUES = TargetKind("values", "a regression's values", ("r2", "neg_mean_absolute_error"))
SURVIVAL = TargetKind("survival", "survival times", ("concordance_index",), "event")
SCORES = TargetKind("scores", "one score for each item, and no labels or predictions", (), row_word="items")
