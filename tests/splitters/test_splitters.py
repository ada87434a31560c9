import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_validate, learning_curve
from support import Counting, Spy

from sklearn_evalplus import BootstrapSplit, HoldoutSplit, NestedKFold, train_validation_test_split

SPLITTERS = [HoldoutSplit, NestedKFold, lambda **options: BootstrapSplit(4, **options)]


def listed(splitter, *arguments):
    return [[part.tolist() for part in pair] for pair in splitter.split(*arguments)]


@pytest.mark.parametrize(
    ("sizes", "expected"), [((), [60, 20, 20]), ((0.25, 0.25), [50, 25, 25]), ((7, 0.07), [86, 7, 7])]
)
def test_holdout_sizes(sizes, expected):
    assert [len(part) for part in HoldoutSplit(*sizes).split_three_way(np.zeros(100), np.arange(100) % 3)] == expected


def test_holdout_keeps_class_shares_and_hides_its_test_rows():
    y = np.repeat([0, 1], [90, 10])
    train, validation, test = HoldoutSplit().split_three_way(y, y)
    assert [y[part].sum() for part in (train, validation, test)] == [6, 2, 2]
    assert listed(HoldoutSplit(), y, y) == [[train.tolist(), validation.tolist()]]
    (nested,) = HoldoutSplit().split_nested(y, y)
    assert nested.train.tolist() == sorted([*train, *validation])


def test_unshuffled_holdout_is_stratified_only_on_request():
    y = np.repeat([0, 1], 5)
    assert HoldoutSplit(shuffle=False).split_three_way(y, y)[2].tolist() == [8, 9]
    assert HoldoutSplit(shuffle=False, stratify=True).split_three_way(y, y)[2].tolist() == [4, 9]
    assert HoldoutSplit(shuffle=False).split_three_way(y, y, list("zzyyxxwwvv"))[2].tolist() == [8, 9]


@given(
    st.integers(0, 999), st.integers(3, 6), st.sampled_from(["remaining", "single", 2]), st.booleans(), st.booleans()
)
def test_nested_parts_partition_the_rows_and_keep_groups_whole(seed, k, inner, is_grouped, shuffle):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(25, 90))
    y, groups = rng.choice(3, n, p=[0.8, 0.15, 0.05]), rng.permutation(np.arange(n) ** 2 * 11 // n**2)
    units = groups if is_grouped else np.arange(n)
    for cv in (NestedKFold(k, inner=inner, shuffle=shuffle, random_state=seed), HoldoutSplit(shuffle=shuffle)):
        splits = list(cv.split_nested(y, y, groups if is_grouped else None))
        assert len(splits) == cv.get_n_splits()
        for parts in ([*pair, split.test] for split in splits for pair in split.inner):
            assert sorted(np.concatenate(parts)) == list(range(n))
            assert all(len(part) and (np.diff(part) > 0).all() for part in parts)
            assert sum(len(set(units[part])) for part in parts) == len(set(units))


@given(st.integers(0, 999), st.integers(2, 5))
def test_unshuffled_folds_are_those_of_scikit_learn(seed, k):
    y = np.random.default_rng(seed).integers(3, size=47)
    assert listed(NestedKFold(k, shuffle=False), y, y) == listed(StratifiedKFold(k), y, y)
    assert listed(NestedKFold(k, shuffle=False, stratify=False), y, y) == listed(KFold(k), y, y)


@pytest.mark.parametrize(
    ("k", "inner", "n_pairs", "n_trains"),
    [(5, "remaining", 4, 10), (5, "single", 1, 5), (5, 4, 4, 20), (2, "remaining", 2, 4)],
)
def test_inner_forms(data, k, inner, n_pairs, n_trains):
    splits = list(NestedKFold(k, inner=inner).split_nested(*data))
    assert {len(split.inner) for split in splits} == {n_pairs}
    assert len({tuple(train) for split in splits for train, _ in split.inner}) == n_trains


@pytest.mark.parametrize("sizes", [np.arange(1, 9) ** 2, [4] * 50, [50, 1, 1, 1, 1, 1, 1]])
def test_each_repeat_is_a_new_partition_of_the_groups(sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    tests = [tuple(test) for _, test in NestedKFold(5, n_repeats=5).split(groups, groups % 2, groups)]
    assert len({frozenset(tests[start : start + 5]) for start in range(0, 25, 5)}) == 5


@pytest.mark.parametrize("seed", range(5))
def test_grouped_folds_spread_a_rare_class(seed):
    groups = np.repeat(np.arange(60), np.random.default_rng(seed).integers(1, 8, 60))
    y = groups < 5
    for _, test in NestedKFold(5, n_repeats=3, random_state=seed).split(y, y, groups):
        assert y[test].any()
        assert len(test) == pytest.approx(len(y) / 5, abs=4)


def test_a_continuous_target_is_stratified_only_on_request():
    X, y = load_diabetes(return_X_y=True)  # whole numbers
    assert listed(NestedKFold(), X, y) == listed(NestedKFold(stratify=False), X, y)
    spreads = [np.std([y[test].mean() for _, test in NestedKFold(stratify=s).split(X, y)]) for s in (True, False)]
    assert spreads[0] < spreads[1] / 3


@pytest.mark.parametrize("make", SPLITTERS)
@pytest.mark.parametrize("random_state", [None, np.random.RandomState(1), 3])
def test_one_object_always_gives_the_same_splits(data, make, random_state):
    splitter = make(random_state=random_state)
    first = listed(splitter, *data)
    assert all(
        listed(same, *data) == first
        for same in (splitter, copy.deepcopy(splitter), pickle.loads(pickle.dumps(splitter)))
    )
    assert listed(make(random_state=99), *data) != first


@pytest.mark.parametrize("make", SPLITTERS)
@pytest.mark.parametrize("is_routed", [False, True])
def test_scikit_learn_takes_them_with_groups(data, make, is_routed):
    groups = np.arange(60) // 4
    X, y = np.column_stack([groups, data[0]]), data[1]
    passed = {"params": {"groups": groups}} if is_routed else {"groups": groups}
    with config_context(enable_metadata_routing=is_routed):
        scores = cross_validate(Spy(), X, y, cv=make(), error_score="raise", **passed)["test_score"]
        search = GridSearchCV(Spy(), {"shift": [0]}, cv=make(), error_score="raise").fit(X, y, groups=groups)
        curve = learning_curve(Counting(), X, y, cv=make(), train_sizes=[20], **passed)
    assert search.best_score_ == pytest.approx(scores.mean())
    assert curve[2].shape == (1, make().get_n_splits())


def test_bootstrap_draws_within_classes_and_whole_groups():
    y, groups = np.repeat([0, 1], [36, 4]), np.arange(40) // 2
    assert {y[drawn].sum() for drawn, _ in BootstrapSplit(20).split(y, y)} == {4}
    assert len({y[drawn].sum() for drawn, _ in BootstrapSplit(20, stratify=False).split(y, y)}) > 1
    for drawn, left_out in BootstrapSplit(20).split(y, y, groups):
        times = np.bincount(drawn, minlength=40)
        assert (times[::2] == times[1::2]).all()
        assert left_out.tolist() == np.flatnonzero(times == 0).tolist()


def test_the_function_splits_each_container_alike():
    frame = pd.DataFrame({"row": range(40)}, index=np.arange(40) % 7)
    y, groups = np.arange(40) // 20, np.arange(40) // 2
    parts = train_validation_test_split(frame, list(range(40)), stratify=y, groups=groups)
    expected = [rows.tolist() for rows in HoldoutSplit().split_three_way(frame, y, groups)]
    assert [part["row"].tolist() for part in parts[:3]] == parts[3:] == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HoldoutSplit(0.5, 0.5), "training part empty"),
        (lambda: HoldoutSplit(0), "validation_size"),
        (lambda: HoldoutSplit(5, 5).split_three_way(np.zeros(10)), "leave a part empty"),
        (lambda: NestedKFold(1), "n_splits"),
        (lambda: NestedKFold(inner="singel"), "Did you mean 'single'"),
        (lambda: NestedKFold(2, inner="single"), "at least 3"),
        (lambda: NestedKFold(n_repeats=2, shuffle=False), "shuffle=True"),
        (lambda: listed(NestedKFold(), np.zeros(4)), "5 folds from 4 rows"),
        (lambda: listed(NestedKFold(), np.zeros(9), None, np.arange(9) % 3), "5 folds from 3 groups"),
        (lambda: listed(NestedKFold(stratify=True), np.zeros(9)), "needs y"),
        (lambda: train_validation_test_split([1, 2, 3], [1, 2]), "same length"),
        (lambda: train_validation_test_split([1, 2, 3], stratify=True), "labels themselves"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
