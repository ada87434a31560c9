"""A formula or a shortcut stands in for the user's code only where it is known to be the same thing."""

import inspect
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn import metrics as sk
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC
from support import TRANSFORMER_FITS, Counting, CountingTransformer, assert_equals_grid_search, evaluate

from sklearn_evalplus import FoldEnsembleClassifier, NestedCrossValidator, NestedKFold, evaluate_fitted
from sklearn_evalplus.exceptions import CandidateFailedWarning, EvaluationError

CV = NestedKFold(3)


def test_a_function_that_agrees_with_its_namesake_on_most_rows_is_still_called(data):
    def mean_squared_error(y_true, y_pred):
        return sk.mean_squared_error(y_true, np.maximum(y_pred, 0))

    mean_squared_error.__module__ = sk.mean_squared_error.__module__
    X, scorer = data[0], sk.make_scorer(mean_squared_error)
    y = np.maximum(X[:, 0], 0)
    expected = cross_val_score(Ridge(), X, y, cv=CV, scoring=scorer)
    np.testing.assert_allclose(evaluate(Ridge(), X, y, cv=CV, scoring=scorer).scores["score"], expected)


class Inflated(GaussianNB):
    def predict_proba(self, X):
        return 3 * super().predict_proba(X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score", "roc_auc_ovr"])
def test_a_formula_refuses_what_its_function_refuses(scoring):
    with pytest.raises(EvaluationError, match=r"greater than 1|sum up to 1"):
        evaluate(Inflated(), *load_iris(return_X_y=True), scoring=scoring)


@pytest.mark.parametrize(
    "lacking", [{"m": [RidgeClassifier()], "m__alpha": [1, 2, 3]}, {"m": [SVC()], "m__C": [1, 2, 3]}]
)
def test_a_shortcut_does_not_answer_a_method_that_the_model_lacks(data, lacking):
    model = NestedCrossValidator(Pipeline([("m", GaussianNB())]), [{}, lacking], cv=3, scoring="neg_brier_score")
    with pytest.warns(CandidateFailedWarning, match="predict_proba"):
        assert np.isnan(model.fit(*data).cv_results_["mean_test_score"][1:]).all()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("learner", "grid"), [(RidgeClassifier(), {"alpha": [0.5, 1, 9]}), (SVC(gamma=3), {"C": [0.5, 1, 9]})]
)
def test_rounding_does_not_reorder_tied_scores(learner, grid, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(12, 33))[rng.integers(12, size=63)], rng.integers(2, size=63)
    assert_equals_grid_search(learner, grid, X, y, CV, "roc_auc")


def overwriting_short_parts(X):
    if len(X) <= 20:
        X *= 9
    return X


def overwriting_scores(X, y):
    X **= 3
    return f_classif(X, y)


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
@pytest.mark.parametrize("writer", [StandardScaler(copy=False), FunctionTransformer(overwriting_short_parts)])
def test_a_branch_that_writes_to_its_input(data, writer, container):
    columns = ColumnTransformer([("a", writer, slice(0, 3)), ("b", PolynomialFeatures(), slice(1, 2))])
    X, y = 3 + 5 * data[0], data[0][:, 1] ** 2
    pipeline = Pipeline([("c", columns), ("m", Ridge(30))])
    assert_equals_grid_search(pipeline, {"c__b__degree": [1, 2]}, container(X), y, NestedKFold(4))


def overwriting_the_buffer(X):
    """As ``copy=False`` does in scikit-learn 1.7."""
    values = np.asarray(X)
    values.flags.writeable = True
    values *= 2
    return values


def test_a_table_that_is_taken_whole_is_left_as_it_was(data):
    X, y = pd.DataFrame(data[0]), data[1]
    before = X.copy()
    model = NestedCrossValidator(make_pipeline(FunctionTransformer(overwriting_the_buffer), GaussianNB()), cv=CV)
    model.fit(X, y)
    pd.testing.assert_frame_equal(X, before)
    evaluate_fitted(model.best_estimator_, X, y)
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.parametrize("wrapper", [FoldEnsembleClassifier, partial(NestedCrossValidator, calibration="sigmoid")])
def test_each_of_several_predictions_gets_the_rows_as_they_were_given(data, wrapper):
    X, y = 3 + 5 * data[0], data[1]
    found = []
    for copies in (True, False):
        model = wrapper(make_pipeline(StandardScaler(copy=copies), LogisticRegression()), cv=CV)
        found.append(model.fit(X, y).predict_proba(X))
    np.testing.assert_allclose(*found)


def test_a_score_function_that_writes_to_its_input(data):
    pipeline = make_pipeline(SelectKBest(overwriting_scores), GaussianNB())
    assert_equals_grid_search(pipeline, {"selectkbest__k": [1, 2]}, *data, CV, "neg_log_loss")


def add_parameter(monkeypatch, kind):
    """As a later release of scikit-learn might."""
    construct, signature = kind.__init__, inspect.signature(kind.__init__)

    def with_novelty(self, *arguments, novelty=None, **named):
        construct(self, *arguments, **named)
        self.novelty = novelty

    novelty = inspect.Parameter("novelty", inspect.Parameter.KEYWORD_ONLY, default=None)
    with_novelty.__signature__ = signature.replace(parameters=[*signature.parameters.values(), novelty])
    monkeypatch.setattr(kind, "__init__", with_novelty)


@pytest.mark.filterwarnings("error")
def test_a_new_parameter_at_its_default_keeps_the_sharing(data, monkeypatch):
    add_parameter(monkeypatch, Ridge)
    add_parameter(monkeypatch, Pipeline)
    grid = {"alpha": [1, 2, 3]}
    assert evaluate(Ridge(), *data, grid, cv=3).n_fits == 3 + 3
    assert evaluate(Ridge(novelty=1), *data, grid, cv=3).n_fits == 3 * 3 + 3
    TRANSFORMER_FITS.clear()
    evaluate(make_pipeline(CountingTransformer(), Counting()), *data, {"counting__shift": [0, 1, 2]}, cv=3)
    assert len(TRANSFORMER_FITS) == 3 + 3 + 2  # two for the trial


def test_a_new_parameter_that_changes_the_predictions_is_caught(data, monkeypatch):
    add_parameter(monkeypatch, Ridge)
    predict = Ridge.predict
    monkeypatch.setattr(Ridge, "predict", lambda self, X: predict(self, X).clip(0, 0.6))
    with pytest.warns(UserWarning, match="does not know Ridge's novelty"):
        assert_equals_grid_search(Ridge(), {"alpha": [1, 20, 300]}, *data, CV)


def test_routed_validation_rows_are_transformed(data):
    X, y = 50 + 9 * data[0], data[1]
    if "X_val" not in inspect.signature(HistGradientBoostingClassifier.fit).parameters:
        pytest.skip("it takes no validation rows")
    with config_context(enable_metadata_routing=True):
        boosting = HistGradientBoostingClassifier(early_stopping=True, min_samples_leaf=3, n_iter_no_change=2)
        pipeline = make_pipeline(StandardScaler(), boosting.set_fit_request(X_val=True, y_val=True))
        if not pipeline.transform_input:
            pipeline.set_params(transform_input=["X_val"])
        params = {"X_val": X[:21] + 1, "y_val": y[:21]}
        expected = cross_val_score(pipeline, X, y, cv=CV, scoring="neg_log_loss", params=params)
        evaluation = NestedCrossValidator(pipeline, cv=CV, scoring="neg_log_loss").fit(X, y, **params).evaluation_
    np.testing.assert_allclose(evaluation.scores["neg_log_loss"], expected)
