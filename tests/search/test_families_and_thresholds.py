"""Families, thresholds, calibration and a callable refit, each beside a plain scikit-learn loop."""

import pickle

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from sklearn import metrics as sk
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import estimator_html_repr
from support import FITS, Counting, evaluate

from sklearn_evalplus import (
    HoldoutSplit,
    NestedCrossValidator,
    NestedKFold,
    PredefinedHoldoutSplit,
    compare_estimators,
    load_result,
    plot,
)

RNG = np.random.default_rng(0)
Y = (RNG.random(120) < 0.3).astype(int)
X, WEIGHTS, GROUPS = RNG.normal(size=(120, 4)) + 0.8 * Y[:, None], RNG.integers(1, 4, 120) / 2, np.arange(120) // 3
CV, COSTS = NestedKFold(3), {"C": [0.1, 1, 10]}
FAMILIES = {"svm": (make_pipeline(StandardScaler(), SVC()), {"svc__C": [0.1, 1]}), "nb": GaussianNB()}


def inner_of(split):
    return [tuple(split.train.searchsorted(rows) for rows in pair) for pair in split.inner]


def column(evaluation, name, split):
    return evaluation.predictions[name][evaluation.predictions["split"] == split]


def test_families_equal_a_step_swapping_grid():
    model = NestedCrossValidator(FAMILIES, scoring="roc_auc", cv=CV).fit(X, Y, groups=GROUPS)
    grid = [{"m": [FAMILIES["svm"][0]], "m__svc__C": [0.1, 1]}, {"m": [GaussianNB()]}]
    settings = [{"family": "svm", "svc__C": 0.1}, {"family": "svm", "svc__C": 1}, {"family": "nb"}]
    for i, split in enumerate(CV.split_nested(X, Y, GROUPS)):
        search = GridSearchCV(Pipeline([("m", SVC())]), grid, scoring="roc_auc", cv=inner_of(split))
        search.fit(X[split.train], Y[split.train])
        assert model.evaluation_.best_params[i] == settings[search.best_index_]
        assert model.evaluation_.scores["roc_auc"][i] == approx(search.score(X[split.test], Y[split.test]))
    assert model.cv_results_["params"] == settings
    assert "Splits won by each family, of 3" in str(model.evaluation_)
    text = model.evaluation_.methods_text()
    assert "svm consisted of StandardScaler, then SVC" in text
    assert "Pipeline(" not in text
    assert evaluate({"a": GaussianNB(), "b": GaussianNB()}, X, Y).best_params == [{"family": "a"}] * 5


def test_a_step_swapping_grid_is_named_by_its_models():
    models = [make_pipeline(PCA(2), SVC()), KNeighborsClassifier(3)]
    evaluation = evaluate(Pipeline([("m", GaussianNB())]), X, Y, {"m": models})
    assert "SVC or KNeighborsClassifier" in repr(evaluation)
    assert "m (Pipeline of PCA and SVC, KNeighborsClassifier with n_neighbors=3)" in evaluation.methods_text()


def plain_threshold(rule, y, scores, weights=None):
    options = np.unique(scores)[::-1]
    if rule == {"sensitivity": 0.9}:
        return next(t for t in options if sk.recall_score(y, scores >= t, sample_weight=weights) >= 0.9)
    if rule == {"specificity": 0.8}:
        return [t for t in options if sk.recall_score(1 - y, scores < t, sample_weight=weights) >= 0.8][-1]
    metric = sk.f1_score if rule == "f1" else sk.balanced_accuracy_score
    return options[np.argmax(np.round([metric(y, scores >= t, sample_weight=weights) for t in options], 12))]


OWN_UAR = sk.make_scorer(lambda y, p, sample_weight=None: sk.balanced_accuracy_score(y, p, sample_weight=sample_weight))


@pytest.mark.parametrize(
    ("rule", "weights"),
    [("uar", None), ("f1", WEIGHTS), (OWN_UAR, None), ({"sensitivity": 0.9}, WEIGHTS), ({"specificity": 0.8}, None)],
)
def test_a_threshold_equals_a_plain_loop(rule, weights):
    model = NestedCrossValidator(SVC(), COSTS, scoring=["roc_auc", "uar"], threshold=rule, cv=CV, return_estimator=True)
    evaluation = model.fit(X, Y, sample_weight=weights).evaluation_
    for i, split in enumerate(CV.split_nested(X, Y)):
        winner, train = SVC(**evaluation.best_params[i]), split.train
        params = {} if weights is None else {"sample_weight": weights[train]}
        scores = cross_val_predict(
            winner, X[train], Y[train], cv=inner_of(split), method="decision_function", params=params
        )
        assert evaluation.thresholds[i] == approx(plain_threshold(rule, Y[train], scores, *params.values()))
        expected = winner.fit(X[train], Y[train], **params).decision_function(X[split.test]) >= evaluation.thresholds[i]
        np.testing.assert_array_equal(column(evaluation, "y_pred", i), expected)
        np.testing.assert_array_equal(model.estimators_[i].predict(X[split.test]), expected)
    np.testing.assert_array_equal(model.predict(X), model.decision_function(X) >= model.best_threshold_)
    assert evaluation.rescore("uar").score() == evaluation.score("uar")


def test_by_a_metric_of_labels_each_candidate_is_scored_at_its_own_threshold():
    shifts = {"shift": [5, 0]}  # a shift of the scores changes nothing once the threshold follows it
    model = NestedCrossValidator(
        Counting(), shifts, scoring="uar", threshold="uar", cv=CV, return_train_score=True
    ).fit(X, Y)
    for name in ("mean_test_score", "mean_train_score"):
        assert model.cv_results_[name][0] == approx(model.cv_results_[name][1])
        assert model.cv_results_[name][0] > 0.7
    assert model.evaluation_.train_scores["uar"].min() > 0.7


def test_the_first_class_can_be_the_positive_one():
    labels = np.where(Y, "ill", "well")
    named = NestedCrossValidator(GaussianNB(), threshold={"sensitivity": 0.9, "pos_label": "ill"}, cv=CV).fit(X, labels)
    coded = NestedCrossValidator(GaussianNB(), threshold={"sensitivity": 0.9}, cv=CV).fit(X, Y)
    assert named.best_threshold_ == approx(coded.best_threshold_)
    np.testing.assert_array_equal(named.predict(X) == "ill", coded.predict(X))


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize(("learner", "y", "weights"), [(SVC(), Y, WEIGHTS), (GaussianNB(), Y + (X[:, 0] > 1), None)])
def test_a_calibration_equals_scikit_learns(method, learner, y, weights):
    model = NestedCrossValidator(learner, scoring="neg_log_loss", calibration=method, cv=CV).fit(
        X, y, sample_weight=weights
    )
    for i, split in enumerate(CV.split_nested(X, y)):
        plain = CalibratedClassifierCV(learner, method=method, cv=inner_of(split), ensemble=False)
        plain.fit(X[split.train], y[split.train], None if weights is None else weights[split.train])
        if any(getattr(one, "a_", 0) > 0 for one in plain.calibrated_classifiers_[0].calibrators):
            continue  # it reverses the order of a class's scores, which ours never does
        assert column(model.evaluation_, "proba_1", i) == approx(plain.predict_proba(X[split.test])[:, 1], abs=1e-6)
        np.testing.assert_array_equal(column(model.evaluation_, "y_pred", i), plain.predict(X[split.test]))
    final = CalibratedClassifierCV(learner, method=method, cv=list(CV.split(X, y)), ensemble=False).fit(X, y, weights)
    assert model.predict_proba(X) == approx(final.predict_proba(X), abs=1e-6)


BOTH = {"threshold": {"sensitivity": 0.9}, "calibration": "sigmoid"}


@pytest.mark.parametrize("cv", [None, HoldoutSplit()])
def test_a_threshold_and_a_calibration_add_no_fit(cv):
    counts = []
    for options in ({}, BOTH):
        FITS.clear()
        model = NestedCrossValidator(Counting(), {"shift": [0, 1]}, cv=cv, **options).fit(X, Y)
        counts += [len(FITS), model.evaluation_.n_fits]
    assert len(set(counts)) == 1


def test_a_test_folds_labels_change_nothing_that_was_chosen_for_it():
    splits = list(CV.split(X, Y))
    flipped = np.where(np.isin(np.arange(120), splits[0][1]), 1 - Y, Y)
    first, second = (evaluate(FAMILIES, X, y, cv=splits, scoring="uar", **BOTH) for y in (Y, flipped))
    assert (first.best_params[0], first.thresholds[0]) == (second.best_params[0], second.thresholds[0])
    np.testing.assert_array_equal(column(first, "proba_1", 0), column(second, "proba_1", 0))
    assert first.thresholds[1] != second.thresholds[1]


def test_they_work_together_and_with_the_rest(tmp_path):
    model = NestedCrossValidator(FAMILIES, scoring=["roc_auc", "sensitivity"], cv=CV, **BOTH)
    data = {"X": X, "y": Y, "groups": GROUPS, "sample_weight": WEIGHTS}
    plain = clone(model).fit(**data)
    for _ in range(2):
        resumed = clone(model).set_params(n_jobs=2, checkpoint=tmp_path / "run").fit(**data)
        np.testing.assert_array_equal(resumed.evaluation_.thresholds, plain.evaluation_.thresholds)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(plain)).predict(X), plain.predict(X))
    plain.evaluation_.save(tmp_path / "saved")
    loaded = load_result(tmp_path / "saved")
    assert (str(loaded), loaded.methods_text()) == (str(plain.evaluation_), plain.evaluation_.methods_text())
    assert all(word in loaded.methods_text() for word in ("sigmoid", "sensitivity of 0.9"))
    labels = [tick.get_text() for tick in plot.ChosenParamsDisplay.from_result(loaded).ax_.get_yticklabels()]
    assert {label.split()[0] for label in labels} == {"family", "svc__C", "threshold"}
    comparison = compare_estimators({"all": model, "some": FAMILIES}, **data, scoring="sensitivity", cv=CV, refit=True)
    assert comparison.evaluations["all"].score() == plain.evaluation_.score("sensitivity")
    np.testing.assert_array_equal(comparison.estimators["all"].predict(X), plain.predict(X))


def test_a_threshold_under_leave_one_out():
    evaluation = evaluate(GaussianNB(), X[:16], np.arange(16) % 2, cv=LeaveOneOut(), scoring="roc_auc", threshold="uar")
    assert len(evaluation.thresholds) == 16


@pytest.mark.parametrize(
    ("estimator", "y", "options", "message"),
    [
        (Counting(), np.arange(120) % 3, {"threshold": "uar"}, "3 classes"),
        (OutputCodeClassifier(Counting()), Y, {"threshold": "uar"}, "predict_proba or decision_function"),
        (Counting(), Y.astype(str), {"threshold": {"sensitivity": 0.9}}, "pos_label"),
        (Counting(), Y + 1, {"threshold": {"specificity": 0.9}}, "pos_label"),
        (Counting(), Y.astype(str), {"threshold": "f1"}, "positive class"),
        (Counting(), Y, {"threshold": 0.3}, "FixedThresholdClassifier"),
        (Counting(), Y, {"threshold": "roc_auc"}, "predicted labels"),
        (Counting(), Y, {"threshold": {"sensitivity": 90}}, "at most 1"),
        (Counting(), Y, {"threshold": "uar", "scoring": lambda model, X, y: model.shift}, "needs a fitted model"),
        (Counting(), Y, {"calibration": "platt"}, "calibration must be"),
        (Ridge(), X[:, 0], {"calibration": "sigmoid"}, "needs a classifier"),
        ({"a": Counting(), "b": Ridge()}, Y, {}, "Classifiers and regressors"),
        ({"a": Counting()}, Y, {"param_grid": {"shift": [1]}}, "own grid"),
        ({"a": GaussianNB(), "b": Counting()}, Y, {"scoring": "neg_log_loss"}, "which b lacks"),
        (
            {n: GridSearchCV(Counting(), {"shift": [1]}, cv=k) for n, k in (("a", 2), ("b", 3))},
            Y,
            {},
            "differ in inner_cv",
        ),
    ],
)
def test_refused_before_any_fit(estimator, y, options, message):
    FITS.clear()
    with pytest.raises(ValueError, match=message):
        NestedCrossValidator(estimator, **options).fit(X, y)
    assert not FITS


def test_a_callable_refit_chooses_in_every_loop():
    def worst_by_second_metric(results):
        return int(np.argmin(results["mean_test_accuracy"]))

    options = {"scoring": ["roc_auc", "accuracy"], "refit": worst_by_second_metric}
    model = NestedCrossValidator(SVC(), COSTS, cv=CV, **options).fit(X, Y)
    for split, chosen in zip(CV.split_nested(X, Y), model.evaluation_.best_params, strict=True):
        assert (
            chosen
            == GridSearchCV(SVC(), COSTS, cv=inner_of(split), **options)
            .fit(X[split.train], Y[split.train])
            .best_params_
        )
    assert model.best_index_ == GridSearchCV(SVC(), COSTS, cv=CV, **options).fit(X, Y).best_index_
    assert not hasattr(model, "best_score_")
    for refit, error in ((lambda results: None, TypeError), (lambda results: -1, IndexError)):
        with pytest.raises(error, match="best_index_"):
            NestedCrossValidator(SVC(), COSTS, cv=CV, refit=refit).fit(X, Y)


class PredictingPCA(PCA):
    def predict(self, X):
        return self.transform(X)[:, 0]


def test_an_estimator_without_predict_is_refused():
    with pytest.raises(TypeError, match="PCA has no predict"):
        evaluate(PCA(), X, Y)


def test_the_rest_of_the_search_interface():
    model = NestedCrossValidator(PredictingPCA(), {"n_components": [1, 2]}, cv=3)
    assert "best_estimator_" not in estimator_html_repr(model) + estimator_html_repr(NestedCrossValidator(FAMILIES))
    plain = PCA(**model.fit(X, X[:, 0]).best_params_).fit(X)
    assert model.score_samples(X) == approx(plain.score_samples(X))
    assert model.inverse_transform(model.transform(X)) == approx(plain.inverse_transform(plain.transform(X)))
    several = NestedCrossValidator(RidgeClassifier(), {"alpha": [7]}, scoring=["uar", "f1"], cv=3).fit(X, Y)
    assert (model.multimetric_, several.multimetric_, list(several.scorer_)) == (False, True, ["uar", "f1"])
    assert several.scorer_["uar"](several, X, Y) == several.score(X, Y)
    assert several.refit_time_ > 0
    assert "RidgeClassifier(alpha=7)" in estimator_html_repr(several)


def test_the_choices_of_a_search_that_is_fitted_whole_are_shown():
    halving = HalvingGridSearchCV(SVC(), COSTS, cv=2, min_resources=24, random_state=0)
    evaluation = evaluate(halving, X, Y, cv=3)
    assert "over C" in evaluation.methods_text()
    assert plot.ChosenParamsDisplay.from_result(evaluation).ax_.get_yticklabels()[0].get_text().startswith("C = ")
    assert evaluate({"halving": halving}, X, Y, cv=3).best_params[0] == {
        "family": "halving",
        **evaluation.best_params[0],
    }


PARTS = np.array(["train", "dev", "train", "test"])[GROUPS % 4]
NAMES = ("train", "dev", "test")


def test_a_predefined_holdout_equals_a_plain_loop():
    cv = PredefinedHoldoutSplit(list(PARTS), names=NAMES)
    model = clone(NestedCrossValidator(SVC(), COSTS, cv=cv)).fit(X, Y, groups=GROUPS)
    scores = [
        SVC(C=C).fit(X[PARTS == "train"], Y[PARTS == "train"]).score(X[PARTS == "dev"], Y[PARTS == "dev"])
        for C in COSTS["C"]
    ]
    tested = SVC(C=COSTS["C"][np.argmax(scores)]).fit(X[PARTS != "test"], Y[PARTS != "test"])
    assert model.best_params_ == {"C": tested.C}
    assert model.evaluation_.score() == tested.score(X[PARTS == "test"], Y[PARTS == "test"])
    assert "stratified" not in str(model.evaluation_)


def test_a_bad_partition_is_refused():
    with pytest.raises(ValueError, match=r"holds \['train', 'dev', 'test'\]"):
        PredefinedHoldoutSplit(PARTS)
    with pytest.raises(ValueError, match="No row is in the part 'validation'"):
        PredefinedHoldoutSplit(["train", "test"])
    with pytest.raises(ValueError, match="120 entries for 60 rows"):
        evaluate(SVC(), X[:60], Y[:60], cv=PredefinedHoldoutSplit(PARTS, names=NAMES))
    with pytest.raises(ValueError, match="in two of the given parts"):
        evaluate(SVC(), X, Y, cv=PredefinedHoldoutSplit(PARTS, names=NAMES), groups=np.arange(120) // 6)


def test_a_threshold_for_another_class_than_the_metrics_gets_a_note():
    X, y = make_classification(90, random_state=0)
    for pos_label, is_noted in ((0, True), (1, False)):
        threshold = {"sensitivity": 0.9, "pos_label": pos_label}
        result = NestedCrossValidator(GaussianNB(), scoring="sensitivity", threshold=threshold, cv=3).fit(X, y)
        assert ("other_positive_class" in [note.code for note in result.evaluation_.notes]) == is_noted


def test_thresholds_on_different_scales_are_summarised_apart():
    X, y = make_classification(90, flip_y=0.2, random_state=0)
    families = {"svm": SVC(), "nb": GaussianNB()}
    result = (
        NestedCrossValidator(families, scoring="uar", threshold="uar", cv=NestedKFold(3, n_repeats=4, random_state=0))
        .fit(X, y)
        .evaluation_
    )
    is_svm = np.array([params["family"] == "svm" for params in result.best_params])
    text = " ".join(str(result).split())
    for scale, chosen in (("decision values", is_svm), ("probabilities", ~is_svm)):
        assert f"{result.thresholds[chosen].max():.4g}." in text.split(f"Threshold on {scale}")[1].split("Threshold")[0]
