"""Whatever the user passes is used or refused: headings, indexes, names, an entry's settings, rows and offsets."""

import datetime
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.metrics import accuracy_score, mean_squared_error, roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import SVC
from support import bounds, codes, evaluate

import sklearn_evalplus as ev
from sklearn_evalplus import NestedCrossValidator, compare_evaluations, evaluate_predictions

RNG = np.random.default_rng(0)
Y = RNG.permutation(np.arange(120) % 3)
PROBA = softmax(RNG.normal(size=(120, 3)) + 3 * np.eye(3)[Y], axis=1)
PETS = np.array(["dog", "cat", "bird"])
SICK = RNG.random(120) < 0.3
RISK = expit(RNG.normal(size=120) + 2 * SICK - 1)


@pytest.mark.parametrize("labels", [PETS, np.array([10, 2, 1]), np.array([3.0, 1.0, 2.0])], ids=str)
@pytest.mark.parametrize("heading", ["{}", "p_{}", "P({})", "{} probability", ".pred_{}", "class {}"])
def test_headings_that_name_the_classes_are_followed(labels, heading):
    table = pd.DataFrame(PROBA, columns=[heading.format(label).replace(".0", "").upper() for label in labels.tolist()])
    assert evaluate_predictions(labels[Y], y_proba=table).score() == accuracy_score(Y, PROBA.argmax(axis=1))


@pytest.mark.parametrize("headings", [["dogs", "cats", "birds"], ["a", "b", "c"], ["p_dog", "p_cat", "p_other"]])
def test_other_headings_need_the_classes(headings):
    table = pd.DataFrame(PROBA, columns=headings)
    with pytest.raises(ValueError, match="Pass classes="):
        evaluate_predictions(PETS[Y], y_proba=table)
    assert evaluate_predictions(PETS[Y], y_proba=table, classes=PETS).score() > 0.9


@pytest.mark.parametrize("headings", [range(3), ["0", "1", "2"], ["V1", "V2", "V3"]])
def test_numbered_columns_go_by_position(headings):
    assert evaluate_predictions(np.sort(PETS)[Y], y_proba=pd.DataFrame(PROBA, columns=headings)).score() > 0.9


def test_one_column_is_of_the_class_that_it_names():
    y, right = np.where(SICK, "cancer", "healthy"), roc_auc_score(SICK, RISK)
    for given in ({"y_proba": pd.Series(RISK, name="p_cancer")}, {"y_score": pd.DataFrame({"cancer": RISK - 0.5})}):
        assert evaluate_predictions(y, **given, scoring="roc_auc").score() == pytest.approx(right)
    with pytest.raises(ValueError, match="may mean class 'cancer'"):
        evaluate_predictions(y, y_proba=pd.Series(RISK, name="risk_of_cancer"))


def test_labels_that_contradict_the_columns():
    given = {"y_true": PETS[Y], "y_pred": PETS[PROBA.argmax(axis=1)], "y_proba": PROBA}
    with pytest.raises(ValueError, match="another order"):
        evaluate_predictions(**given)
    assert "labels_contradict_scores" in codes(evaluate_predictions(**given, classes=np.sort(PETS)))
    assert not evaluate_predictions(**given, classes=PETS).notes


def test_the_same_index_in_another_order(data):
    with pytest.raises(ValueError, match="same index in another order"):
        evaluate_predictions(pd.Series(SICK), y_proba=pd.Series(RISK).sort_values())
    X, y = pd.DataFrame(data[0]), pd.Series(data[1])
    other = y.sort_values()
    for call in (
        lambda: evaluate(GaussianNB(), X, other),
        lambda: evaluate(GaussianNB(), X, y, groups=other),
        lambda: evaluate(
            GaussianNB(), X, y, cv=ev.PredefinedHoldoutSplit((other.index.to_series() % 3), names=range(3))
        ),
        lambda: ev.compare_estimators({"a": SVC(), "b": SVC()}, {"a": data[0], "b": X}, other),
        lambda: ev.evaluate_fitted(GaussianNB().fit(X, y), X, other),
        lambda: ev.evaluate_predictions(y, other, row=np.arange(60)),
        lambda: ev.train_validation_test_split(X, other),
        lambda: next(ev.NestedKFold().split(X, other)),
    ):
        with pytest.raises(ValueError, match="same index in another order"):
            call()
    with pytest.raises(ValueError, match="same index as the data"):
        evaluate(GaussianNB(), X, y).subgroups(pd.Series(np.arange(60) % 3).sort_values())
    by_class = pd.Series(SICK).sort_values(kind="stable")
    tables = [
        evaluate_predictions(y, y_proba=RISK[y.index]) for y in (by_class, by_class[::-1].sort_values(kind="stable"))
    ]
    with pytest.raises(ValueError, match="pandas index"):
        compare_evaluations(tables)


@pytest.mark.parametrize("form", [int, float, str])
def test_pairing_does_not_depend_on_the_order_of_the_entries(form):
    y, risk = np.sort(SICK), RISK[np.argsort(SICK)]
    other, order = expit(np.log(risk) + RNG.normal(size=120)), np.lexsort((RNG.random(120), y))
    plain, in_order = (evaluate_predictions(y, y_proba=p, scoring="roc_auc") for p in (risk, other))
    named = evaluate_predictions(y, y_proba=other[order], row=order.astype(form), scoring="roc_auc")
    right = compare_evaluations([plain, in_order]).pairs[0].pvalue
    by_name = evaluate_predictions(y, y_proba=risk, row=np.arange(120), scoring="roc_auc")
    for pair in ([by_name, named], [named, by_name]):
        assert compare_evaluations(pair).pairs[0].pvalue == pytest.approx(right)
    for pair in ([plain, named], [named, plain]):
        with pytest.raises(ValueError, match="either could be meant"):
            compare_evaluations(pair)


def test_a_table_without_names_cannot_pair_two_that_differ_in_order():
    y, names = np.sort(SICK), np.array([f"r{i}" for i in range(120)])
    order = np.lexsort((RNG.random(120), y))
    tables = {
        name: evaluate_predictions(y, y_proba=RISK, row=row)
        for name, row in zip("abc", (None, names, names[order]), strict=True)
    }
    with pytest.raises(ValueError, match="c and b have different orders"):
        compare_evaluations(tables)


def test_dates_as_labels_and_names(tmp_path):
    days = pd.Series(pd.to_datetime(["2021-03-01", "2020-01-01", "2022-07-09"])[Y]).astype("datetime64[ns]")
    assert evaluate_predictions(days, days[PROBA.argmax(axis=1) * 0].to_numpy()).score() == pytest.approx(1 / 3)
    rows = [datetime.date(2020, 1, 1) + datetime.timedelta(i) for i in range(120)]
    evaluate_predictions(SICK, y_proba=RISK, row=rows).save(tmp_path / "saved")
    loaded = ev.load_result(tmp_path / "saved")
    assert loaded.predictions["row"].tolist() == rows
    assert loaded.subgroups(days).evaluations.keys() == set(days)
    assert list(loaded.subgroups({str(day): day.month > 2 for day in rows}).evaluations) == [False, True]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, float])
def test_probabilities_and_values_as_they_are_stored(dtype):
    y = np.arange(600) % 20
    proba = softmax(RNG.normal(size=(600, 20)) + 4 * np.eye(20)[y], axis=1).round(2).astype(dtype)
    assert evaluate_predictions(y, y_proba=proba).score() == accuracy_score(y, proba.argmax(axis=1))
    truth, guess = (1000 * RNG.normal(size=(2, 50))).astype(dtype)
    score = evaluate_predictions(truth, guess, scoring="neg_mean_squared_error").score()
    assert -score == pytest.approx(mean_squared_error(truth.astype(float), guess.astype(float)), rel=1e-5)


@pytest.mark.parametrize("method", ["auto", "guarded_t", "corrected_t"])
def test_repeats_on_the_same_folds_are_no_new_evidence(method):
    row = np.arange(120)
    once = evaluate_predictions(SICK, y_proba=RISK, fold=row % 5, scoring="roc_auc")
    y, risk, row, repeat = np.tile(SICK, 3), np.tile(RISK, 3), np.tile(row, 3), np.repeat(range(3), 120)
    copied = evaluate_predictions(y, y_proba=risk, row=row, repeat=repeat, fold=(row + repeat) % 5, scoring="roc_auc")
    assert bounds(copied.interval(method=method)) == pytest.approx(bounds(once.interval(method=method)))


def test_an_entrys_own_settings(data):
    own = NestedCrossValidator(GaussianNB(), cv=TimeSeriesSplit(3), aggregate="pooled", scoring="f1")
    alone = clone(own).fit(*data).evaluation_
    comparison = ev.compare_estimators({"own": own, "same": clone(own), "svm": SVC()}, *data, test="guarded_t")
    assert comparison.evaluations["own"].score() == alone.score()
    assert ev.permutation_test(own, *data, n_permutations=1).score == alone.score()
    assert ev.evaluate_learning_curve(own, *data, train_sizes=[1.0]).evaluations[0].score() == alone.score()
    seeded, search = NestedCrossValidator(SVC(), random_state=7), GridSearchCV(SVC(), {"C": [1]}, cv=TimeSeriesSplit(2))
    for message, call in (
        ("cv holds", lambda: ev.compare_estimators([own, SVC()], *data, cv=3)),
        ("cv holds", lambda: ev.compare_estimators([own, clone(own).set_params(cv=4)], *data)),
        ("cv holds", lambda: ev.permutation_test(own, *data, n_permutations=1, cv=5)),
        ("aggregate holds", lambda: ev.compare_estimators([own, SVC()], *data, aggregate="auto")),
        ("random_state holds", lambda: ev.compare_estimators([seeded, SVC()], *data, random_state=0)),
        ("random_state holds", lambda: ev.evaluate_learning_curve(seeded, *data, random_state=0)),
        ("overrule the estimator's cv", lambda: ev.bootstrap_score(own, *data)),
        ("has its own", lambda: ev.compare_estimators([search, SVC()], *data, inner_cv=3)),
        ("has its own", lambda: evaluate({"a": search, "b": SVC()}, *data, inner_cv=3)),
        ("threshold is", lambda: evaluate(NestedCrossValidator(SVC(), threshold="f1"), *data, threshold="uar")),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    tuned = NestedCrossValidator(SVC(), {"C": [0.1, 1]}, cv=3)
    assert "3 unshuffled inner folds" in ev.bootstrap_score(tuned, *data, n_resamples=20).methods_text()


def test_rows_that_no_split_uses(data):
    with pytest.raises(ValueError, match="fold numbers for 30 rows"):
        evaluate(GaussianNB(), *data, cv=PredefinedSplit([0, 1, 2] * 10))
    (note,) = (
        n for n in evaluate(GaussianNB(), *data, cv=[(range(20), range(20, 44))]).notes if n.code == "unused_rows"
    )
    assert note.message.startswith("16 of the 60 rows")


@pytest.mark.parametrize(
    ("name", "offset"), [("xgboost.XGBClassifier", "base_margin"), ("lightgbm.LGBMClassifier", "init_score")]
)
def test_a_boosters_offset_is_refused(data, name, offset):
    booster = getattr(pytest.importorskip(name.split(".")[0]), name.split(".")[1])()
    with pytest.raises(ValueError, match=f"{offset} would reach the fits but not the predictions"):
        NestedCrossValidator(booster).fit(*data, **{offset: np.ones(60)})


def test_a_study_that_would_carry_trials_between_splits_is_refused(data, tmp_path):
    optuna, integration = pytest.importorskip("optuna"), pytest.importorskip("optuna_integration")
    space = {"C": optuna.distributions.FloatDistribution(0.1, 10)}

    def run(**study):
        search = integration.OptunaSearchCV(
            SVC(), space, n_trials=2, cv=2, study=optuna.create_study(direction="maximize", **study)
        )
        return NestedCrossValidator(search, cv=2, return_estimator=True).fit(*data)

    with pytest.warns(optuna.exceptions.ExperimentalWarning):
        assert [search.n_trials_ for search in run().estimators_] == [2, 2]
    with pytest.raises(ValueError, match="study"), pytest.warns(optuna.exceptions.ExperimentalWarning):
        run(storage=f"sqlite:///{tmp_path / 'study.db'}")


class Wrapper(BaseEstimator):
    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        self.model_ = clone(self.model).fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)

    def score(self, X, y):
        return self.model_.score(X, y)


def test_a_wrapper_without_tags_is_taken_for_what_it_wraps():
    wrapped, bare = (
        evaluate(m, PROBA @ PROBA.T, Y) for m in (Wrapper(SVC(kernel="precomputed")), SVC(kernel="precomputed"))
    )
    np.testing.assert_array_equal(wrapped.confusion_matrix().counts, bare.confusion_matrix().counts)


def test_importance_of_sparse_input_with_missing_values(data):
    X, y = np.where(RNG.random((60, 3)) < 0.3, np.nan, data[0]), data[1]
    model = NestedCrossValidator(make_pipeline(SimpleImputer(), SVC()), cv=3, scoring="roc_auc", return_estimator=True)
    dense, packed = (
        ev.feature_importance(model.fit(Z, y), Z, y).table["importance"] for Z in (X, sparse.csr_matrix(X))
    )
    np.testing.assert_allclose(packed, dense, atol=1e-9)


@pytest.mark.parametrize("between", [PolynomialFeatures(), PCA(2)], ids=type)
def test_steps_after_the_last_selection_do_not_change_it(data, between):
    X, y = np.column_stack([RNG.normal(size=(60, 2)), data[0][:, :2] + 3 * data[1][:, None]]), data[1]
    pipeline = make_pipeline(SelectKBest(k=2), between, make_column_transformer(("passthrough", [1])), GaussianNB())
    model = NestedCrossValidator(pipeline, cv=3, return_estimator=True).fit(X, y)
    assert ev.feature_importance(model, X, y).table["selected"].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("scoring", ["accuracy", "uar", "f1_macro", "balanced_accuracy"])
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_memory_is_linear_in_the_classes(scoring):
    y = np.arange(4000) // 2
    tracemalloc.start()
    evaluate_predictions(y, np.roll(y, 1), fold=np.arange(4000) % 2, scoring=scoring)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6  # one array of classes by classes takes 32 MB


def test_every_count_has_a_limit(data):
    model, huge = NestedCrossValidator(GaussianNB(), cv=2, return_estimator=True).fit(*data), 10**10
    for call in (
        lambda: ev.feature_importance(model, *data, n_repeats=huge),
        lambda: ev.bootstrap_score(GaussianNB(), *data, n_resamples=huge),
        lambda: ev.resampling_stability(GaussianNB(), *data, n_resamples=huge),
        lambda: ev.permutation_test(GaussianNB(), *data, n_permutations=huge),
        lambda: ev.stats.randomization_test(RISK, SICK, n_resamples=huge),
        lambda: ev.BootstrapSplit(huge),
        lambda: evaluate(GaussianNB(), *data, cv=ev.NestedKFold(5, n_repeats=10**5)),
        lambda: ev.EarlyStopping(GaussianNB(), max_epochs=huge).fit(*data),
    ):
        with pytest.raises(ValueError, match="limit"):
            call()


@pytest.mark.parametrize(
    ("heading", "labels"), [("pred_0", [0, 1]), ("score_0", [0, 1]), ("1", [1, 2]), ("p_tumor", ["Tumour", "well"])]
)
def test_one_column_that_may_name_the_first_class_needs_the_classes(heading, labels):
    y, column = np.array(labels)[SICK.astype(int)], pd.Series(RISK, name=heading)
    with pytest.raises(ValueError, match="Pass classes="):
        evaluate_predictions(y, y_proba=column)
    assert evaluate_predictions(y, y_proba=column, classes=labels, scoring="roc_auc").score() == pytest.approx(
        roc_auc_score(SICK, RISK)
    )


@pytest.mark.parametrize("heading", [0, "0", "lr_0.1", "C=0.01", "fold_0", "seed0"])
def test_a_number_in_a_models_name_is_no_class(heading):
    result = evaluate_predictions(SICK.astype(int), y_proba=pd.Series(RISK, name=heading), scoring="roc_auc")
    assert result.score() == pytest.approx(roc_auc_score(SICK, RISK))


@pytest.mark.parametrize("start", [pd.Timestamp("2020-01-01"), pd.Timedelta(0)], ids=["times", "durations"])
def test_fractions_of_seconds_pair_with_their_text(start):
    names = pd.Series(start + pd.to_timedelta(np.arange(120) * 100, "ms"))
    first = evaluate_predictions(SICK, y_proba=RISK, row=names)
    second = evaluate_predictions(SICK[::-1], y_proba=RISK[::-1], row=names.astype(str).to_numpy()[::-1])
    assert compare_evaluations({"a": first, "b": second}).pairs[0].difference == 0


def test_subgroups_by_names_that_are_not_the_rows_are_refused(data):
    result = evaluate_predictions(SICK, y_proba=RISK, row=[f"r{i}" for i in range(120)])
    with pytest.raises(ValueError, match="does not hold the name"):
        result.subgroups(pd.Series(Y, [f"R{i}" for i in range(120)]))
    X = pd.DataFrame(data[0], np.random.default_rng(0).permutation(60))
    with pytest.raises(ValueError, match="positions, or labels"):
        evaluate(GaussianNB(), X, data[1]).subgroups({i: i % 2 for i in X.index})
