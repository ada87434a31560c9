import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn import metrics as sk
from sklearn import model_selection as ms
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from support import FITS, Counting, assert_equals_grid_search, codes, evaluate

from sklearn_evalplus import HoldoutSplit, NestedCrossValidator, NestedKFold, compare_estimators

GRID = {"C": [0.01, 1]}
ODD_INDEX = np.arange(60)[::-1] // 2
GROUPS = np.arange(60) // 3


def scores(X, y, learner=None, grid=GRID, **options):
    return evaluate(learner or SVC(), X, y, grid, cv=3, scoring="roc_auc", **options).scores["roc_auc"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: pd.DataFrame(X, index=ODD_INDEX),
        pl.DataFrame,
        np.ndarray.tolist,
        sparse.coo_matrix,
        sparse.csc_array,
        sparse.lil_matrix,
        sparse.dok_array,
    ],
)
def test_containers_of_x(data, convert):
    np.testing.assert_allclose(scores(convert(data[0]), data[1]), scores(*data))


@pytest.mark.parametrize(
    "frame", [lambda X: pd.DataFrame(X, ODD_INDEX, list("abc")), lambda X: pl.DataFrame(X, list("abc"))]
)
def test_columns_by_name_and_missing_cells(data, frame):
    X, y = data
    X[::7, 0] = np.nan
    if isinstance(frame(X), pl.DataFrame) and sklearn.__version__.startswith("1.7"):
        pytest.skip("this ColumnTransformer cannot find the columns of a current polars frame")
    by_name, by_position = (
        make_pipeline(make_column_transformer((SimpleImputer(), c)), SVC()) for c in (["a", "c"], [0, 2])
    )
    np.testing.assert_allclose(scores(frame(X), y, by_name, None), scores(X, y, by_position, None))


@pytest.mark.parametrize(
    "convert",
    [
        list,
        lambda v: pd.Series(v, index=ODD_INDEX),
        lambda v: pd.DataFrame({"v": v}),
        pl.Series,
        lambda v: v[:, None],
        lambda v: [f"{i:02}" for i in v],
        lambda v: pd.Series([f"{i:02}" for i in v], dtype="string"),
        lambda v: v.astype(bool) if v.max() == 1 else v,
        lambda v: 2 * v - 1,
        lambda v: pd.array(v, dtype="Int64"),
        lambda v: v.astype(object),
        lambda v: pd.Categorical(v, categories=range(-1, 30)),
    ],
)
@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_containers_of_y_and_groups(data, convert):
    X, y = data
    np.testing.assert_allclose(scores(X, convert(y), groups=convert(GROUPS)), scores(X, y, groups=GROUPS))


@pytest.mark.parametrize(
    ("learner", "grid"),
    [
        (SVC(kernel="precomputed"), GRID),
        (SVC(), {**GRID, "kernel": ["precomputed"]}),
        (make_pipeline(SVC(kernel="precomputed")), {"svc__C": GRID["C"]}),
    ],
)
def test_a_precomputed_kernel_is_sliced_on_both_axes(data, learner, grid):
    X, y = data
    np.testing.assert_allclose(scores(X @ X.T, y, learner, grid), scores(X, y, SVC(kernel="linear")))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("learner", "grid", "scoring"),
    [
        (Ridge(), {"alpha": [1, 100]}, None),
        (KNeighborsClassifier(), {"n_neighbors": [1, 5]}, "f1_samples"),
        (DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3]}, "roc_auc"),
        (OneVsRestClassifier(LogisticRegression()), {"estimator__C": [0.01, 1]}, "average_precision"),
        (KNeighborsClassifier(), {"n_neighbors": [1, 5]}, None),
    ],
)
def test_targets_with_several_columns(data, learner, grid, scoring):
    X = data[0]
    Y = X[::-1] + X if isinstance(learner, Ridge) else (X[::-1] + X > 0.8).astype(int)
    model = assert_equals_grid_search(learner, grid, X, Y, NestedKFold(3), scoring)
    assert "60 rows" in str(model.evaluation_)
    assert [model.evaluation_.predictions[f"y_pred_{column}"].shape for column in range(3)] == [(60,)] * 3


def with_gap(values, gap):
    return [gap if row == 7 else value for row, value in enumerate(values)]


Y = np.tile([0, 1], 30)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"y": with_gap(Y, np.nan)}, "y has a missing .* row 7"),
        ({}, {"y": with_gap(Y.astype(str), np.nan)}, "row 7"),
        ({}, {"y": pd.array(with_gap(Y, None), dtype="boolean")}, "row 7"),
        ({}, {"groups": with_gap(GROUPS, None)}, "groups has a missing .* row 7"),
        ({}, {"y": Y[1:]}, "60 rows and 59"),
        ({}, {"groups": GROUPS[1:]}, "X and groups"),
        ({}, {"X": np.empty((0, 3)), "y": []}, "empty"),
        ({}, {"y": Y * 0}, "only one class"),
        ({}, {"y": Y + 0.5}, "continuous"),
        ({}, {"y": with_gap(Y, "1")}, "mix of types"),
        ({"cv": 61}, {}, "61 folds from 60 rows"),
        ({}, {"groups": GROUPS % 2}, "from 2 groups"),
        ({"inner_cv": 9}, {"groups": GROUPS % 6}, "another inner_cv"),
        ({"cv": HoldoutSplit(30, 30)}, {}, "leave a part empty"),
        ({}, {"sample_weight": with_gap(Y, -1)}, "negative; row 7"),
        ({"scoring": "acuracy"}, {}, "Did you mean 'accuracy'"),
        ({"scoring": "mean_squared_error"}, {}, "Did you mean 'neg_mean_squared_error'"),
        ({"scoring": ["uar"], "refit": "f1"}, {}, "refit metric"),
        ({"param_grid": {"shfit": [1]}}, {}, "Did you mean 'shift'"),
        ({"estimator": make_pipeline(Counting())}, {}, "Did you mean 'counting__shift'"),
        ({"param_grid": {"shift": []}}, {}, "empty list"),
        ({"param_grid": {"shift": 1}}, {}, "Wrap it in a list"),
        ({"param_grid": {name: range(1000) for name in "abcdefgh"}}, {}, "n_iter"),
        ({"param_grid": {"shift": range(10**6)}, "cv": None}, {}, "n_iter"),
        ({"cv": ms.LeavePOut(20)}, {}, "limit for one run"),
        ({"scoring": "f1"}, {"y": np.where(Y, "yes", "no")}, "pos_label='yes'"),
        ({"scoring": "f1"}, {"y": GROUPS % 3}, "Use 'f1_macro'"),
        ({"scoring": "neg_log_loss"}, {}, "needs predict_proba"),
        ({"scoring": sk.f1_score}, {}, r"make_scorer\(f1_score\)"),
        ({"scoring": lambda a, b: 0}, {}, "metric function"),
        ({"scoring": lambda model, X, y: 0}, {"sample_weight": Y + 1}, "does not take"),
        ({"scoring": sk.make_scorer(lambda a, b: 0)}, {"sample_weight": Y + 1}, "takes weights"),
        ({"scoring": lambda model, X, y: X.sum(), "aggregate": "pooled"}, {}, "needs a fitted model"),
        (
            {"estimator": KNeighborsClassifier(), "param_grid": None},
            {"sample_weight": Y + 1},
            "does not take sample_weight",
        ),
        ({}, {"gruops": GROUPS}, "does not take gruops"),
        ({"inner_cv": [([0], [1])]}, {}, "Ready-made"),
        ({"cv": ms.KFold(7)}, {"groups": GROUPS}, "puts group 2|puts group 8|on both sides"),
        ({"inner_cv": ms.KFold(3, shuffle=True)}, {"groups": GROUPS}, "on both sides"),
        ({"cv": [(np.arange(40), np.arange(39, 60))]}, {}, "row 39 in both"),
        ({"cv": [(np.arange(40), np.arange(40, 61))]}, {}, "positions from 0 to 59"),
        ({"cv": iter([])}, {}, "no splits"),
        ({"merge_validation": False}, {}, "single inner pair"),
        ({"selection": "one_se", "cv": HoldoutSplit()}, {}, "standard error"),
        ({"aggregate": "pool"}, {}, "Did you mean 'pooled'"),
        ({"estimator": Counting}, {}, "instance"),
        ({"n_jobs": 0}, {}, "n_jobs"),
    ],
)
def test_refused_before_any_fit(data, options, arguments, message):
    FITS.clear()
    model = NestedCrossValidator(**{"estimator": Counting(), "param_grid": {"shift": [0, 1]}, "cv": 3, **options})
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(**{"X": data[0], "y": data[1], **arguments})
    assert not FITS


def test_near_copies_of_a_subject_do_not_leak_into_either_loop():
    rng, groups = np.random.default_rng(0), np.tile(np.arange(40), 4)
    X, y = rng.normal(size=(40, 5))[groups] + rng.normal(0, 0.01, (160, 5)), rng.permutation(np.arange(40) % 2)[groups]
    search = ms.GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=3)
    assert search.fit(X, y).best_score_ > 0.95
    evaluation = evaluate(search, X, y, groups=groups)
    assert [evaluation.score(), evaluation.inner_results["mean_score"].mean()] == pytest.approx([0.5, 0.5], abs=0.15)


def test_weights_count_in_both_loops():
    y = np.tile([0, 0, 0, 1], 6)
    evaluation = evaluate(DummyClassifier(), y[:, None], y, {"strategy": ["prior"]}, cv=3, sample_weight=1 + 8 * y)
    assert {evaluation.score(), *evaluation.inner_results["mean_score"]} == {0.75}


@pytest.mark.parametrize(
    "scoring", ["uar", "roc_auc", lambda model, X, y: sk.recall_score(y, model.predict(X), average="macro")]
)
@pytest.mark.filterwarnings("ignore")
def test_a_majority_guesser_with_two_minority_rows(scoring):
    y = np.repeat([0, 1], [28, 2])
    evaluation = evaluate(
        DummyClassifier(strategy="most_frequent"), y[:, None], y, {"random_state": [0]}, scoring=scoring
    )
    assert {evaluation.score(), *evaluation.inner_results["mean_score"]} == {0.5}
    assert "pooled_tuning" in codes(evaluation)
    assert "The plain mean is" in " ".join(str(evaluation).split())


def test_a_perfect_classifier_under_leave_one_out():
    y = np.tile([0, 1], 8)
    evaluation = evaluate(DecisionTreeClassifier(), y[:, None], y, cv=ms.LeaveOneOut(), scoring="f1")
    assert evaluation.score() == evaluation.interval().high == 1
    assert "approximate_inference" in codes(evaluation)


def test_probabilities_are_aligned_when_training_lacks_a_class(data):
    X, y = data
    y[0] = 2
    y = (y + 1) % 3  # the rare class is not the last column
    evaluation = evaluate(LogisticRegression(), X, y, GRID, scoring="neg_log_loss")
    assert "class_missing_from_training" in codes(evaluation)
    for (train, test), params, score in zip(
        evaluation.splits, evaluation.best_params, evaluation.scores["neg_log_loss"], strict=True
    ):
        model, probabilities = LogisticRegression(**params).fit(X[train], y[train]), np.zeros((len(test), 3))
        probabilities[:, model.classes_] = model.predict_proba(X[test])
        assert score == pytest.approx(-sk.log_loss(y[test], probabilities, labels=[0, 1, 2]))


def test_scorers_that_differ_in_pos_label_do_not_disturb_each_other(data):
    scorers = {
        f"ap{label}": sk.make_scorer(sk.average_precision_score, response_method=method, pos_label=label)
        for label, method in ((1, "predict_proba"), (0, "predict_proba"))
    }
    scorers["margin0"] = sk.make_scorer(sk.average_precision_score, response_method="decision_function", pos_label=0)
    evaluation = evaluate(LogisticRegression(), *data, scoring=scorers)
    for name, scorer in scorers.items():
        np.testing.assert_allclose(
            evaluation.scores[name], ms.cross_val_score(LogisticRegression(), *data, cv=NestedKFold(), scoring=scorer)
        )


@pytest.mark.parametrize("random_state", [None, np.random.RandomState(0)])
def test_an_unseeded_splitter_gives_every_estimator_the_same_folds(data, random_state):
    cv = ms.KFold(3, shuffle=True, random_state=random_state)
    assert compare_estimators([SVC(), SVC()], *data, cv=cv, share_work=False).pairs[0].pvalue == 1
    assert random_state is None or random_state.rand() == np.random.RandomState(0).rand()


def test_nothing_of_the_callers_is_changed(data):
    def overwrite(X):
        X *= 0.5
        return X

    X, y = data
    before, warm = X.copy(), RandomForestClassifier(3, warm_start=True, random_state=0).fit(X, y)
    trees, in_grid = list(warm.estimators_), SVC()
    pipeline = Pipeline([("a", FunctionTransformer(overwrite)), ("b", StandardScaler(copy=False)), ("model", warm)])
    grid = {"b": [StandardScaler(copy=False), FunctionTransformer(overwrite)], "model": [warm, in_grid]}
    model = NestedCrossValidator(pipeline, grid, cv=3).fit(X, y)
    assert (before == X).all()
    assert warm.estimators_ == trees
    assert not hasattr(in_grid, "support_")
    assert not hasattr(pipeline["b"], "mean_")
    np.testing.assert_allclose(
        model.cv_results_["mean_test_score"],
        ms.GridSearchCV(pipeline, grid, cv=NestedKFold(3), refit=False).fit(X, y).cv_results_["mean_test_score"],
    )


def test_a_frozen_estimator_gets_a_note(data):
    frozen = FrozenEstimator(StandardScaler().fit(data[0]))
    assert "frozen_estimator" in codes(evaluate(make_pipeline(frozen, SVC()), *data))


def test_integer_predictions_for_string_truth_are_an_error(data):
    class Forgetful(Counting):
        def predict(self, X):
            return (self.decision_function(X) > 0).astype(int)

    with pytest.raises(ValueError, match="mix of label types"):
        evaluate(Forgetful(), data[0], data[1].astype(str))
