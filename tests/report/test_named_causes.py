"""Notes and errors name the real cause."""

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier, IsolationForest
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.semi_supervised import LabelSpreading
from sklearn.tree import DecisionTreeClassifier
from support import FITS, Counting, codes, evaluate

from sklearn_evalplus import NestedCrossValidator, evaluate_predictions
from sklearn_evalplus.exceptions import EvaluationError


def test_a_fixed_validation_set(data):
    class Stopping(Counting):
        def fit(self, X, y, eval_set=None):
            return super().fit(X, y)

    model = NestedCrossValidator(make_pipeline(Stopping()), cv=3)
    assert "fixed_validation_rows" in codes(model.fit(*data, stopping__eval_set=[data]).evaluation_)
    assert "fixed_validation_rows" not in codes(model.fit(*data).evaluation_)


@pytest.mark.parametrize(
    ("learner", "grid", "is_noted"),
    [
        (SGDClassifier(random_state=0), {"early_stopping": [False, True]}, True),
        (GradientBoostingClassifier(n_estimators=3, n_iter_no_change=1), None, True),
        (HistGradientBoostingClassifier(max_iter=2), None, False),
    ],
)
def test_early_stopping_that_ignores_groups(data, learner, grid, is_noted):
    assert (
        "early_stopping_ignores_groups" in codes(evaluate(learner, *data, grid, groups=np.arange(60) // 3))
    ) == is_noted
    assert "early_stopping_ignores_groups" not in codes(evaluate(learner, *data, grid))


@pytest.mark.filterwarnings("ignore")
def test_labels_that_mean_something_else_to_the_model(data):
    X, y = data
    outliers = codes(evaluate(IsolationForest(n_estimators=5, random_state=0), X, y, scoring="uar"))
    unlabelled = codes(evaluate(LabelSpreading(gamma=1), X, np.where(np.arange(60) < 20, -1, y)))
    assert "unknown_predicted_label" in outliers
    assert "unlabelled_rows" in unlabelled
    assert "class_never_predicted" not in outliers | unlabelled


def test_an_auc_of_hard_labels(data):
    assert "ranking_of_labels" in codes(evaluate(GaussianNB(), *data, scoring=sk.make_scorer(sk.roc_auc_score)))
    assert "ranking_of_labels" not in codes(evaluate(GaussianNB(), *data, scoring="roc_auc"))


def test_only_a_model_whose_labels_count_gets_advice_on_class_weight(data):
    assert "class_weight" in str(evaluate(Counting(99), *data).notes)
    assert "class_weight" not in str(evaluate(Counting(99), *data, scoring="roc_auc").notes)
    assert "class_weight" not in str(evaluate(make_pipeline(StandardScaler(), DummyClassifier()), *data).notes)


def test_a_fit_that_fails_for_want_of_a_class(data):
    with pytest.raises(EvaluationError, match="Class 1 is missing from the training set"):
        evaluate(LogisticRegression(), data[0], (np.arange(60) < 5).astype(int), cv=KFold(3))


@pytest.mark.parametrize("share_work", [True, False])
@pytest.mark.parametrize("fails_for", [48, 12], ids=["in fit", "in transform"])
def test_the_step_that_failed(data, share_work, fails_for):
    steps = [("fine", FunctionTransformer()), ("faulty", FunctionTransformer(lambda X: X + 1 // (len(X) - fails_for)))]
    with pytest.raises(EvaluationError, match=r"step 'faulty' \(FunctionTransformer\): ZeroDivisionError"):
        evaluate(Pipeline([*steps, ("model", GaussianNB())]), *data, share_work=share_work)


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
    assert {"pooled", "pooled_tuning"} <= codes(evaluation)


def test_no_advice_to_keep_more_features_than_there_are():
    pipeline, wine = make_pipeline(SelectKBest(), LinearDiscriminantAnalysis()), load_wine(return_X_y=True)
    assert "grid_edge" in codes(evaluate(pipeline, *wine, {"selectkbest__k": [1, 2, 12]}))
    assert "grid_edge" not in codes(evaluate(pipeline, *wine, {"selectkbest__k": [1, 2, 13]}))


@pytest.mark.parametrize("share_work", [True, False])
def test_fits_that_pooling_repeats_are_counted(data, share_work):
    scorer = sk.make_scorer(lambda y_true, y_pred: np.mean(y_true == y_pred) if len(y_true) > 30 else np.nan)
    FITS.clear()
    assert evaluate(Counting(), *data, {"shift": [0, 1]}, scoring=scorer, share_work=share_work).n_fits == len(FITS)
