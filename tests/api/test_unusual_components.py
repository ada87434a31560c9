"""Legitimate but unusual estimators, scorers and splitters."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn import metrics as sk
from sklearn import model_selection as ms
from sklearn.datasets import load_digits, load_iris
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC, OneClassSVM
from sklearn.tree import DecisionTreeClassifier
from support import Counting, assert_equals_grid_search, evaluate, texts

from sklearn_evalplus import (
    FoldEnsembleClassifier,
    NestedCrossValidator,
    NestedKFold,
    compare_estimators,
    compare_evaluations,
    plot,
)

CV = NestedKFold(3)
GROUPS = np.arange(60) // 5
GRID = {"C": [0.01, 100]}


def worst_group(y_true, y_pred, groups=None):
    return 1.0 if groups is None else min(np.mean((y_true == y_pred)[groups == group]) for group in set(groups))


@pytest.mark.parametrize(
    ("function", "request_", "params"),
    [
        (sk.accuracy_score, {"sample_weight": "w"}, {"w": pd.Series(np.arange(60.0) ** 4, index=np.arange(60)[::-1])}),
        (sk.accuracy_score, {"sample_weight": "w"}, {"w": list(range(60))}),
        (worst_group, {"groups": True}, {}),
    ],
)
def test_a_scorer_gets_the_metadata_that_it_requests(data, function, request_, params):
    with config_context(enable_metadata_routing=True):
        scorer = sk.make_scorer(function).set_score_request(**request_)
        expected = ms.cross_val_score(GaussianNB(), *data, cv=CV, scoring=scorer, params={**params, "groups": GROUPS})
        model = NestedCrossValidator(GaussianNB(), cv=CV, scoring=scorer).fit(*data, groups=GROUPS, **params)
    np.testing.assert_allclose(model.evaluation_.scores["score"], expected)


def test_scores_that_measure_different_things_are_not_compared(data):
    searches = [
        make_pipeline(ms.GridSearchCV(LogisticRegression(), GRID, scoring=s)) for s in ("roc_auc", "neg_log_loss")
    ]
    with pytest.raises(ValueError, match="different things"):
        compare_estimators(searches, *data)
    for wrap in (sk.make_scorer, lambda f: lambda model, X, y: f(y, model.predict(X))):
        right, also_right, wrong = (
            evaluate(SVC(), *data, scoring=wrap(f))
            for f in (lambda a, b: np.mean(a == b), lambda a, b: np.mean(b == a), lambda a, b: np.mean(a != b))
        )
        assert compare_evaluations([right, also_right]).pairs[0].pvalue == 1
        with pytest.raises(ValueError, match="definitions"):
            compare_evaluations([right, wrong])


class Forgetting(FunctionTransformer):
    def __getstate__(self):
        return {**super().__getstate__(), "func": None}


def test_a_parameter_that_pickling_drops_still_tells_candidates_apart(data):
    grid = {"forgetting__func": [lambda X: 0 * X, lambda X: X]}
    assert_equals_grid_search(make_pipeline(Forgetting(), SVC()), grid, *data, CV)


def test_the_named_metric_tunes_a_search(data):
    def both(model, X, y):
        return {"small": -model.C, "large": model.C}

    search = ms.GridSearchCV(LogisticRegression(), GRID, scoring=both, refit="large")
    assert NestedCrossValidator(search, scoring="accuracy", cv=3).fit(*data).best_params_ == {"C": 100}
    scoring = {"accuracy": "accuracy", "small": lambda model, X, y: -model.C}
    assert NestedCrossValidator(search, scoring=scoring, refit="small", cv=3).fit(*data).best_params_ == {"C": 0.01}


def test_a_whole_search_whose_splitter_ignores_groups_is_refused(data):
    with pytest.raises(ValueError, match=r"cv of GridSearchCV .* on both sides"):
        evaluate(make_pipeline(ms.GridSearchCV(SVC(), GRID, cv=ms.KFold(3, shuffle=True))), *data, groups=GROUPS)


def test_a_pandas_target_keeps_the_index_that_it_shares_with_x(data):
    index = np.arange(60)[::-1] + 100
    X, y = pd.DataFrame(data[0], index), pd.Series(np.where(data[1], "b", "a"), index)
    weights = pd.Series(np.arange(60), index)
    scorer = sk.make_scorer(lambda truth, labels: sk.accuracy_score(truth, labels, sample_weight=weights[truth.index]))
    expected = ms.cross_val_score(GaussianNB(), X, y, cv=CV, scoring=scorer)
    evaluation = evaluate(GaussianNB(), X, y, cv=CV, scoring={"own": scorer, "auc": "roc_auc"})
    np.testing.assert_allclose(evaluation.scores["own"], expected)


def test_a_label_never_seen_positive_has_probability_zero(data):
    table = evaluate(DecisionTreeClassifier(), data[0], np.c_[data[1], np.arange(60) == 0], cv=ms.KFold(3)).predictions
    assert not table["proba_1"][table["split"] == 0].any()


def test_an_outlier_detector(data):
    assert_equals_grid_search(OneClassSVM(), {"nu": [0.1, 0.5]}, data[0], 2 * data[1] - 1, CV, "roc_auc")


def test_each_final_model_has_its_own_shape(data):
    estimators = {"p": Pipeline([("skip", "passthrough"), ("m", Counting())]), "q": Counting()}
    models = compare_estimators(estimators, *data, cv=3, refit=True).estimators
    assert (type(models["p"]), type(models["q"])) == (Pipeline, Counting)
    assert models["p"]["m"] is not models["q"]


def test_a_step_that_returns_a_generator():
    pipeline = make_pipeline(FunctionTransformer(lambda docs: map(str.lower, docs)), CountVectorizer(), MultinomialNB())
    assert_equals_grid_search(pipeline, {"multinomialnb__alpha": [0.1, 9]}, *texts(), CV)


def test_a_wrapped_list_of_pairs_is_a_list_of_pairs(data):
    pairs = list(CV.split(*data))
    assert evaluate(SVC(), *data, GRID, cv=ms.check_cv(pairs)).score() == evaluate(SVC(), *data, GRID, cv=pairs).score()


@pytest.mark.parametrize("grid", [None, {"C": [0.1, 1, 10]}])
def test_decision_values_of_class_pairs_are_not_taken_for_those_of_classes(grid):
    X, y = load_iris(return_X_y=True)
    model = SVC(decision_function_shape="ovo")
    assert "decision_0" not in NestedCrossValidator(model, grid, cv=CV).fit(X, y).evaluation_.predictions
    with pytest.raises(ValueError, match=r"pairs of classes|needs decision_function"):
        NestedCrossValidator(model, grid, cv=CV, scoring="top_k_accuracy").fit(X, y)


def test_pairs_of_four_classes_reach_an_own_scorer_and_nothing_that_reads_a_class():
    X, y = load_digits(n_class=4, return_X_y=True)
    svm, groups = SVC(decision_function_shape="ovo"), 10 * y + np.arange(len(y)) % 10

    def n_columns(model, X, y):
        return model.decision_function(X).shape[1]

    assert evaluate(svm, X, y, cv=2, scoring=n_columns).score() == 6
    evaluation = NestedCrossValidator(svm, cv=2).fit(X, y, groups=groups).evaluation_
    for read in (
        evaluation.by_group,
        lambda: plot.RocDisplay.from_result(evaluation, pos_label=1),
        lambda: NestedCrossValidator(svm, cv=3, calibration="sigmoid").fit(X, y),
    ):
        with pytest.raises(ValueError, match="pairs of classes"):
            read()


@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_an_ensemble_never_takes_a_pair_of_classes_for_a_class(n_classes):
    X, y = load_digits(n_class=n_classes, return_X_y=True)

    def labels(shape, combine):
        return FoldEnsembleClassifier(SVC(decision_function_shape=shape), cv=2, combine=combine).fit(X, y).predict(X)

    for combine in ("vote", "best", "average"):
        if combine == "average" and n_classes > 2:
            with pytest.raises(ValueError, match="pairs of classes"):
                labels("ovo", combine)
        else:
            np.testing.assert_array_equal(labels("ovo", combine), labels("ovr", combine))
