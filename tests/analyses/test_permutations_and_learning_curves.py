import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut, StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from support import FITS, Counting, Log, bounds, codes, evaluate, texts

from sklearn_evalplus import (
    HoldoutSplit,
    NestedCrossValidator,
    NestedKFold,
    compare_estimators,
    evaluate_learning_curve,
    permutation_test,
    plot,
)

X, Y = make_classification(120, 6, weights=[0.7], random_state=0)
SUBJECTS = np.random.default_rng(0).permutation(np.repeat(np.arange(30), [2, 6] * 15))
BY_SUBJECT = (SUBJECTS % 3 == 0).astype(int)
WITH_IDS = np.column_stack([np.arange(120), X])
SEEN = Log()


class Recording(Counting):
    def fit(self, X, y):
        SEEN.append((X[:, 0].astype(int), np.asarray(y), self.shift))
        return super().fit(X, y)


def targets_seen(y, groups):
    """The whole target of the true run and of each permutation, from the two halves that were fitted on."""
    SEEN.clear()
    halves = [np.flatnonzero(SUBJECTS < 15), np.flatnonzero(SUBJECTS >= 15)]
    result = permutation_test(Recording(), WITH_IDS, y, groups=groups, cv=[halves, halves[::-1]], n_permutations=9)
    targets = np.zeros((10, 120), dtype=int)
    for position, (rows, labels, _) in enumerate(SEEN):
        targets[position // 2, rows] = labels
    assert len(np.unique(targets, axis=0)) == 10
    return result, targets


def test_labels_are_permuted_between_subjects_or_within_them():
    result, targets = targets_seen(BY_SUBJECT, SUBJECTS)
    for target in targets:
        labels = pd.Series(target).groupby(SUBJECTS)
        assert (labels.nunique() == 1).all()
        assert labels.first().sum() == 10
    assert "between whole groups" in result.methods_text()
    result, targets = targets_seen(Y, SUBJECTS)
    assert all(np.array_equal(np.bincount(SUBJECTS, target), np.bincount(SUBJECTS, Y)) for target in targets)
    assert "within each group" in result.methods_text()


def test_each_null_score_equals_a_plain_nested_loop_with_splits_drawn_again():
    cv, grid = StratifiedKFold(3), {"alpha": [1, 300]}
    search = GridSearchCV(RidgeClassifier(), grid, cv=StratifiedKFold(2), scoring="balanced_accuracy")
    result = permutation_test(search, X, Y, cv=cv, n_permutations=4, random_state=3, shuffle="free")
    orders = [np.argsort(np.random.default_rng([3, i]).random(120)) for i in range(4)]
    expected = [cross_val_score(search, X, Y[order], cv=cv).mean() for order in orders]
    assert result.null_scores == pytest.approx(expected)
    assert result.score == pytest.approx(cross_val_score(search, X, Y, cv=cv).mean())
    assert result.pvalue == 1 / 5
    assert "few_permutations" in codes(result)


def test_subject_level_signal_is_found_and_ties_count_against_the_model():
    signal = X + 2 * BY_SUBJECT[:, None]
    result = permutation_test(GaussianNB(), signal, BY_SUBJECT, groups=SUBJECTS, n_permutations=99, cv=3)
    assert result.pvalue == 0.01
    assert not codes(result)
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
    assert result.to_frame().pvalue.tolist() == [0.01]
    assert sum(bar.get_height() for bar in plot.PermutationDisplay.from_result(result).ax_.patches) == 99
    constant = make_scorer(lambda y_true, y_pred: 0.3)
    assert permutation_test(GaussianNB(), X, Y, scoring=constant, n_permutations=5).pvalue == 1


def test_an_error_metric_is_tested_in_its_own_direction():
    result = permutation_test(Ridge(), X, X[:, 0], scoring="neg_mean_squared_error", n_permutations=19)
    assert result.pvalue == 0.05
    assert "lower is better" in str(result)


def test_few_subjects_get_a_note_with_the_number_of_distinct_permutations():
    groups = np.arange(120) // 20
    result = permutation_test(GaussianNB(), X, groups % 2, groups=groups, cv=LeaveOneGroupOut(), n_permutations=5)
    assert "only 20 distinct permutations" in result.notes[0].message


def test_permutations_resume_from_a_checkpoint_and_do_not_depend_on_workers(tmp_path):
    entry, options = (Counting(), {"shift": [0, 1]}), {"cv": 3, "checkpoint": tmp_path / "fits"}
    first = permutation_test(entry, X, Y, n_permutations=3, **options)
    FITS.clear()
    assert permutation_test(entry, X, Y, n_permutations=3, **options).null_scores.tolist() == first.null_scores.tolist()
    assert not FITS
    more = permutation_test(entry, X, Y, n_permutations=11, **options)
    assert (
        more.null_scores.tolist()
        == permutation_test(entry, X, Y, n_permutations=11, cv=3, n_jobs=2).null_scores.tolist()
    )
    assert (
        first.null_scores.tolist()
        != permutation_test(entry, X, Y, n_permutations=3, cv=3, random_state=1).null_scores.tolist()
    )


def test_subsets_are_nested_stratified_whole_groups_and_the_test_rows_stay():
    cv = NestedKFold(3, random_state=0)
    curve = evaluate_learning_curve(GaussianNB(), X, BY_SUBJECT, groups=SUBJECTS, train_sizes=[1, 0.3, 0.6], cv=cv)
    assert curve.sizes == pytest.approx([24, 48, 80], abs=2)
    for by_size in zip(*(evaluation.splits for evaluation in curve.evaluations), strict=True):
        (small, test), (middle, _), (whole, same_test) = by_size
        assert set(small) < set(middle) < set(whole)
        assert test.tolist() == same_test.tolist()
        for train in (small, middle):
            assert np.isin(SUBJECTS, SUBJECTS[train]).sum() == len(train)
            assert np.mean(np.unique(SUBJECTS[train]) % 3 == 0) == pytest.approx(1 / 3, abs=0.1)
    smallest = curve.evaluations[0]
    assert smallest.score() == pytest.approx(cross_val_score(GaussianNB(), X, BY_SUBJECT, cv=smallest.splits).mean())
    assert curve.to_frame().n_groups.iloc[-1] == 20
    assert plot.LearningCurveDisplay.from_result(curve).ax_.lines[0].get_xdata() == pytest.approx(curve.sizes)


@pytest.mark.parametrize("cv", [NestedKFold(4, random_state=0), KFold(3), HoldoutSplit(random_state=0)])
def test_the_tuning_sees_only_the_subset_and_the_full_size_is_a_plain_run(cv):
    grid = {"shift": [0, 1]}
    SEEN.clear()
    (small,) = evaluate_learning_curve((Recording(), grid), WITH_IDS, Y, train_sizes=[30], cv=cv).evaluations
    assert {len(train) for train, _ in small.splits} == {30}
    assert all(any(set(rows) <= set(train) for train, _ in small.splits) for rows, _, _ in SEEN)
    assert {shift for _, _, shift in SEEN} == {0, 1}
    curve = evaluate_learning_curve((Counting(), grid), X, Y, train_sizes=[0.5, 0.999, 1.0], cv=cv, scoring="uar")
    assert len(curve.sizes) == 2
    assert bounds(curve.evaluations[-1].interval()) == bounds(
        evaluate(Counting(), X, Y, grid, cv=cv, scoring="uar").interval()
    )
    assert "tuning was repeated" in curve.methods_text()


def test_both_take_families_and_thresholds():
    entry = NestedCrossValidator({"bayes": GaussianNB(), "ridge": RidgeClassifier()}, threshold="uar", scoring="uar")
    assert (
        permutation_test(entry, X, Y, cv=3, n_permutations=3).score
        == entry.set_params(cv=3).fit(X, Y).evaluation_.score()
    )
    assert len(evaluate_learning_curve(entry, X, Y, cv=3, train_sizes=[0.5]).evaluations[0].thresholds) == 3


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ([1], "too small: a training set has fewer than 2 rows"),
        ([0.03, 1.0], "too small: .*inner loop.* Start train_sizes higher"),
        ([0.5, 2.0], "shares above 0 and up to 1.0"),
        ([500], "integers up to 96"),
        ([], "train_sizes must be"),
    ],
)
def test_bad_sizes_are_refused_before_any_fit(sizes, message):
    FITS.clear()
    with pytest.raises(ValueError, match=message):
        evaluate_learning_curve((Counting(), {"shift": [0, 1]}), X, Y, train_sizes=sizes, cv=5)
    assert not FITS


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_each_name_gets_its_own_features_though_the_estimator_is_the_same(n_jobs, tmp_path):
    documents, y = texts(120)
    words = (make_pipeline(TfidfVectorizer(), MultinomialNB()), {"multinomialnb__alpha": [0.1, 1]})
    svm = (SVC(), {"C": [0.1, 10]})
    entries = {"face": svm, "body": svm, "speech": words, "backwards": words, "kernel": SVC(kernel="precomputed")}
    signal = X + y[:, None]
    features = {
        "kernel": X @ X.T,
        "body": pd.DataFrame(X),
        "face": signal,
        "speech": documents,
        "backwards": documents[::-1],
    }
    for _ in range(2):
        comparison = compare_estimators(entries, features, y, cv=3, n_jobs=n_jobs, checkpoint=tmp_path / "fits")
        for name, entry in entries.items():
            alone = compare_estimators({"a": entry, "b": entry}, features[name], y, cv=3).evaluations["a"]
            assert comparison.evaluations[name].predictions["y_pred"].tolist() == alone.predictions["y_pred"].tolist()


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"a": X, "c": X}, "Give one X for each estimator"),
        ({"a": X, "b": X[1:]}, "differ in length"),
        ({"a": pd.DataFrame(X), "b": pd.DataFrame(X)[::-1]}, "same index in another order"),
    ],
)
def test_feature_sets_that_do_not_match_are_refused(features, message):
    with pytest.raises(ValueError, match=message):
        compare_estimators({"a": GaussianNB(), "b": GaussianNB()}, features, Y)


def test_one_size_of_a_curve_says_how_few_rows_it_trained_on():
    X, y = make_classification(90, random_state=0)
    curve = evaluate_learning_curve(GaussianNB(), X, y, cv=3, train_sizes=[20, 40])
    assert "trained on 20 rows" in str(curve.evaluations[0])
    assert "training on 20 rows" in curve.evaluations[0].methods_text()
    assert "trained on 40" not in str(curve)
    assert "training on 40" not in curve.methods_text()


def test_the_methods_text_says_that_feature_sets_differ():
    X, y = make_classification(90, random_state=0)
    result = compare_estimators({"a": GaussianNB(), "b": GaussianNB()}, {"a": X[:, :3], "b": X[:, 3:]}, y, cv=3)
    assert "b consisted of GaussianNB, on feature set 2 of 2" in result.methods_text()
