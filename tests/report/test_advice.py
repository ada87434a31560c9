"""Advice and undefined scores are worded only where they apply."""

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support import Counting, codes, evaluate

from sklearn_evalplus import evaluate_predictions


def test_only_a_model_whose_labels_count_gets_advice_on_class_weight(data):
    assert "class_weight" in str(evaluate(Counting(99), *data).notes)
    assert "class_weight" not in str(evaluate(Counting(99), *data, scoring="roc_auc").notes)
    assert "class_weight" not in str(evaluate(make_pipeline(StandardScaler(), DummyClassifier()), *data).notes)


@pytest.mark.filterwarnings("ignore")
def test_a_score_that_has_no_value_is_shown_as_undefined():
    y = np.arange(60) % 2
    evaluation = evaluate_predictions(y, y_score=y + np.sin(np.arange(60)), scoring="roc_auc")
    result = evaluation.subgroups(np.where((y == 0) & (np.arange(60) < 20), "controls", "mixed"))
    for text in (str(result), result.to_markdown(), result.to_latex()):
        assert "undefined" in text
        assert "nan" not in text


@pytest.mark.filterwarnings("ignore")
def test_a_label_that_a_part_lacks_is_pooled():
    Y = np.column_stack([np.arange(50) % 2, np.isin(np.arange(50), [1, 2, 13, 14, 25, 26])]).astype(int)
    evaluation = evaluate(DecisionTreeClassifier(), Y, Y, {"max_depth": [2]}, cv=KFold(5), scoring="f1_macro")
    assert evaluation.score() == 1
    assert "pooled_tuning" in codes(evaluation)
    assert "The plain mean is" in " ".join(str(evaluation).split())


def test_no_advice_to_keep_more_features_than_there_are():
    pipeline, wine = make_pipeline(SelectKBest(), LinearDiscriminantAnalysis()), load_wine(return_X_y=True)
    assert "grid_edge" in codes(evaluate(pipeline, *wine, {"selectkbest__k": [1, 2, 12]}))
    assert "grid_edge" not in codes(evaluate(pipeline, *wine, {"selectkbest__k": [1, 2, 13]}))
