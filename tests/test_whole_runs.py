"""Rules that are true of every run, whichever features meet in it. RUNS=20 makes the search twenty times as long."""

import os
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import TimeSeriesSplit
from support import SpyingBooster, Witness, bounds, codes
from whole_runs import CHOICES, LABELS, METRICS, Case, as_table, through_csv

import sklearn_evalplus as ev
from sklearn_evalplus._engine.plan import Plan

pytestmark = pytest.mark.filterwarnings("ignore")
RUNS = int(os.environ.get("RUNS", 1))
every_splitter = pytest.mark.parametrize(
    "splitter",
    [
        name if name in ("folds", "holdout") else pytest.param(name, marks=pytest.mark.long)
        for name in CHOICES["splitter"]
    ],
)


def cases(splitter, n, **fixed):
    first = 100_000 * CHOICES["splitter"].index(splitter)
    return [Case.draw(first + seed, splitter=splitter, **fixed) for seed in range(n * RUNS)]


def assert_within_rate(alarms, rate):
    raised = [case for case, is_alarm in alarms if is_alarm]
    assert stats.binom.sf(len(raised) - 1, len(alarms), rate) > 0.002, raised


def numbers(evaluation):
    return [bounds(evaluation.interval(metric)) for metric in evaluation.scores]


@every_splitter
def test_noise_does_not_score_as_skill(splitter):
    extra = cases(splitter, 4, calibration="sigmoid", grouping="one_label", is_weighted=False, is_unequal=False)
    results = [(case, case.fit(refit=False).evaluation_) for case in cases(splitter, 6) + extra]
    for metric in METRICS:
        assert_within_rate([(case, one.interval(metric).low > 0.5) for case, one in results], 0.025)
        scores = [one.score(metric) for _, one in results]
        assert stats.ttest_1samp(scores, 0.5, alternative="greater", nan_policy="omit").pvalue > 0.001


@pytest.mark.parametrize("calibration", ["sigmoid", "isotonic"])
def test_a_decision_does_not_learn_which_subject_is_missing(calibration):
    """It would score 0 or 1, since the left-out subject's class is the one that the training set has less of."""
    fixed = {"grouping": "one_label", "learner": "shrunk", "threshold": None, "is_weighted": False, "is_unequal": False}
    for case in cases("by_subject", 2, calibration=calibration, **fixed):
        assert 0 < case.fit(refit=False).evaluation_.score("uar") < 1, case


@every_splitter
def test_procedures_do_not_differ_on_noise(splitter):
    results = [(case, case.call(ev.compare_estimators, scoring="uar")) for case in cases(splitter, 3)]
    # Leaving out subjects with one label scores below chance, more so for some learners, and a note says so.
    results = [(case, one) for case, one in results if min(e.score() for e in one.evaluations.values()) > 0.3]
    assert (
        not results or assert_within_rate([(case, one.pairs[0].pvalue < 0.05) for case, one in results], 0.05) is None
    )


@every_splitter
def test_permutations_are_exchangeable_with_the_true_labels(splitter):
    plain = {"threshold": None, "calibration": None, "learner": "shrunk"}
    drawn = cases(splitter, 2, **plain) + (cases(splitter, 1, learner="ridge") if splitter != "by_subject" else [])
    if splitter.startswith("listed"):  # a model that follows the training counts gains most from stratified folds
        drawn += cases(splitter, 10, **plain, grouping="none", is_weighted=False, is_unequal=False)
    pvalues = [case.call(ev.permutation_test, n_permutations=9, scoring="accuracy").pvalue for case in drawn]
    assert_within_rate([(case, p <= 0.1) for case, p in zip(drawn, pvalues, strict=True)], 0.1)
    assert stats.combine_pvalues(pvalues).pvalue > 0.002


@every_splitter
def test_the_shipped_model_scores_as_reported(splitter):
    misses = []
    for case in cases(splitter, 3, shift=0.8):
        model, (X, truth, _, _) = case.fit(), case.sample(400, stream=1)
        X, y = case.dressed(X, truth)
        scores = model.predict_proba(X)[:, 1] if case.calibration else model.decision_function(X)
        shipped = {"uar": balanced_accuracy_score(y, model.predict(X)), "roc_auc": roc_auc_score(y, scores)}
        assert shipped["roc_auc"] >= 0.5, case
        for metric, value in shipped.items():
            misses.append((case, value < model.evaluation_.interval(metric).low - 0.05))
    assert_within_rate(misses, 0.025)


@every_splitter
def test_names_containers_and_storage_change_no_number(splitter, tmp_path):
    for case in cases(splitter, 2, shift=0.5):
        X, truth, groups, weights = sample = case.sample()
        cv = case.cv(X, truth, groups)
        evaluation = case.fit(sample, cv).evaluation_
        # The names keep their order, by which scikit-learn's estimators and splitters break ties.
        labels = case.labels if case.labels == "reversed" else {"text": "int"}.get(case.labels, "text")
        other = replace(case, labels=labels, container="list" if case.container == "frame" else "frame")
        renamed = None if groups is None else np.array([f"subject {group:02}" for group in groups])
        again = other.fit((X, truth, renamed, weights), cv).evaluation_
        np.testing.assert_allclose(numbers(again), numbers(evaluation), atol=1e-6, err_msg=str(case))
        evaluation.save(tmp_path / "saved")
        for stored in (ev.load_result(tmp_path / "saved"), pickle.loads(pickle.dumps(evaluation))):
            np.testing.assert_array_equal(numbers(stored), numbers(evaluation))
            assert str(stored) == str(evaluation)
        assert max(map(len, str(evaluation).splitlines())) <= 100
        assert "dependent_rows" not in [note.code for note in evaluation.notes], case


@pytest.mark.parametrize("seed", range(6 * RUNS))
def test_tables_give_the_same_numbers_in_any_form(seed, tmp_path):
    case, rng = Case.draw(seed), np.random.default_rng(seed)
    table, names = as_table(case)

    def evaluate(table, model, heading=None):
        columns = table[[f"{model}{i}" for i in range(3)]]
        given = {"y_proba": columns.to_numpy(), "classes": names}
        if heading:
            given = {
                "y_proba": through_csv(columns.set_axis(list(map(heading.format, names)), axis=1)).set_axis(table.index)
            }
        design = {name: table[name] for name in ("row", "repeat", "fold")}
        groups = None if case.grouping == "none" else table["subject"]
        return ev.evaluate_predictions(
            table["y"], **given, **design, groups=groups, sample_weight=table["weight"], scoring=["uar", "roc_auc_ovr"]
        )

    def pair(evaluations, a, b):
        found = ev.compare_evaluations(evaluations).pair(a, b)
        return found.difference, found.low, found.high, found.pvalue

    a, b = evaluate(table, "a"), evaluate(table, "b")
    rows = [np.arange(90) * 1.0 + 5, np.datetime64("2020-01-01", "ns") + np.arange(90) * np.timedelta64(1, "D")]
    rows = rng.permutation([*rows, np.array([f"r{i}" for i in range(90)])][seed % 3])
    messy = table.assign(row=rows[table["row"]], subject=[f"s{99 - i}" for i in table["subject"]])
    messy = messy.sample(frac=1, random_state=seed)
    first = evaluate(messy, "a", ["p_{}", "{}", "P({})", "{}_prob"][seed % 4])
    evaluate(through_csv(messy.sample(frac=1, random_state=0)), "b").save(tmp_path / "saved")
    second = ev.load_result(tmp_path / "saved")
    np.testing.assert_allclose([numbers(first), numbers(second)], [numbers(a), numbers(b)], atol=1e-9)
    for entries in ({"x": first, "w": second}, {"w": second, "x": first}):
        np.testing.assert_allclose(pair(entries, "x", "w"), pair({"a": a, "b": b}, "a", "b"), atol=1e-9)


@every_splitter
def test_a_test_parts_labels_choose_nothing_for_it(splitter):
    for case in cases(splitter, 2, shift=0.5, grouping="mixed"):
        X, truth, groups, weights = sample = case.sample()
        cv = case.fit(sample, refit=False).evaluation_.splits
        flipped = np.where(np.isin(np.arange(len(truth)), cv[0][1]), 1 - truth, truth)
        before, after = (case.fit((X, y, groups, weights), cv).evaluation_ for y in (truth, flipped))
        assert before.best_params[0] == after.best_params[0], case
        is_first = before.predictions["split"] == 0
        for name in before.predictions.keys() - {"y_true"}:
            np.testing.assert_array_equal(before.predictions[name][is_first], after.predictions[name][is_first], name)


@pytest.mark.parametrize("splitter", ["folds", "repeats", "by_subject", "group_folds"])
def test_a_clone_of_the_shipped_model_learns_the_same_decision(splitter):
    for case in cases(splitter, 2, shift=0.5, threshold="uar", container="array"):
        X, truth, groups, weights = case.sample()
        model, y = case.fit(), np.array(LABELS[case.labels])[truth]
        again = clone(model.best_estimator_).fit(X, y, groups=groups, sample_weight=weights)
        assert again.decision.threshold == pytest.approx(model.best_threshold_, abs=1e-6), case
        assert ("rebalanced_training" in codes(model.evaluation_)) >= (
            splitter == "by_subject" and case.grouping == "one_label"
        )


@every_splitter
def test_decisions_raise_no_alarm_on_noise_and_survive_storage(splitter, tmp_path):
    alarms = []
    for case in cases(splitter, 2):
        evaluation, (X, _, groups, _) = case.fit(refit=False).evaluation_, case.sample()
        halves, sites = X[:, 5] > 0, (np.arange(len(X)) if groups is None else groups) // 2 % 3
        evaluation.save(tmp_path / "saved")
        found = []
        for one, names in ((evaluation, np.arange(3)), (ev.load_result(tmp_path / "saved"), np.array([*"zyx"]))):
            pooled = (
                one.by_site(names[sites])._pool(None).intervals.get("pooled")
                if len(set(sites[one.predictions["row"]])) > 1
                else None
            )
            found.append([one.subgroups(names[1 * halves]).pvalue, np.nan if pooled is None else pooled.low])
        np.testing.assert_allclose(*found, rtol=1e-6, err_msg=str(case))
        alarms += [(case, found[0][0] < 0.05), (case, found[0][1] > 0.5)]
    assert_within_rate(alarms, 0.05)


@pytest.mark.parametrize("kind", ["survival", "values", "own scorer"])
@every_splitter
def test_other_targets_and_scorers_find_no_skill_in_noise(splitter, kind, tmp_path):
    alarms = []
    for case in cases(splitter, 2):
        model, X, y, groups, weights, chance = case.of_another_target(kind)
        evaluation = model.fit(X, y, groups=groups, sample_weight=weights).evaluation_
        alarms.append((case, evaluation.interval().low > chance))
        evaluation.save(tmp_path / "saved")
        np.testing.assert_array_equal(numbers(ev.load_result(tmp_path / "saved")), numbers(evaluation))
    assert_within_rate(alarms, 0.025)


@pytest.mark.parametrize("seed", range(4 * RUNS))
def test_scores_with_seeds_give_the_same_numbers_in_any_form(seed):
    rng, systems = np.random.default_rng(seed), {}
    for name in "abc":
        run, item = np.indices((rng.integers(1, 5), 60)).reshape(2, -1)
        table = pd.DataFrame(
            {"scores": rng.normal(size=len(item)), "row": item, "seed": run, "groups": item // (1 + seed % 3)}
        )
        table["scores"], table["sample_weight"] = table["scores"] > 0 if seed % 2 else table["scores"], 1 + item % 3
        messy = table.assign(
            row=[f"q{99 - i}" for i in item], seed=[f"run {9 - i}" for i in run], groups=-table["groups"]
        )
        systems[name] = [
            ev.evaluate_scores(**one) for one in (table, through_csv(messy.sample(frac=1, random_state=seed)))
        ]
    clean = ev.compare_evaluations({name: both[0] for name, both in systems.items()})
    messy = ev.compare_evaluations({name: both[1] for name, both in reversed(systems.items())})
    pd.testing.assert_frame_equal(*(pd.DataFrame(one.ranks) for one in (clean, messy)))
    for read in (
        lambda one: one.equivalence("a", "c", margin=0.3).equivalence_pvalue,
        lambda one: one.sample_size("a", "b", difference=0.1).n,
    ):
        assert read(messy) == pytest.approx(read(clean))


@pytest.mark.parametrize("has_copies", [False, True], ids=["groups", "copies"])
@every_splitter
def test_no_group_or_copy_is_on_both_sides_of_any_split(splitter, has_copies):
    booster = SpyingBooster(max_iter=2, early_stopping=True, validation_fraction=0.3)
    calibrated = CalibratedClassifierCV(Witness(), cv=2)
    spies = [
        booster,
        calibrated,
        StackingClassifier([("a", calibrated), ("b", booster)], cv=2),
        (Witness(), {"shift": [0, 1]}),
    ]
    for case in cases(splitter, 2, grouping="one_label", container="array"):
        X, truth, groups, weights = case.sample(n_subjects=24 if splitter == "by_subject" else 48)
        cv, X = case.cv(X, truth, groups), np.column_stack([groups, X])
        if has_copies:
            X, cv = (
                X[np.unique(groups, return_index=True)[1]][groups],
                list(cv.split(X, truth, groups)) if splitter in ("by_subject", "group_folds") else cv,
            )
        model = case.model(cv, error_score="raise", inner_cv=2)
        model.set_params(
            estimator={"spy": spies[np.random.default_rng(case.seed + has_copies).integers(4)]}, param_grid=None
        )
        model.fit(*case.dressed(X, truth), groups=None if has_copies else groups, sample_weight=weights)
        assert ("copies kept together" if has_copies else "grouped") in str(model.evaluation_), case


@pytest.mark.parametrize("seed", range(12 * RUNS))
def test_in_time_order_nothing_looks_ahead_and_the_order_of_the_rows_changes_no_number(seed, monkeypatch):
    case, rng = Case.draw(seed, grouping="none", container="array"), np.random.default_rng(seed)
    X, codes, _, weights = case.sample(n_subjects=50)
    days = np.arange(len(X)) // (1 if case.learner == "stopping" else 4)  # SGD feels the order within a day
    cv, gap = [(2, 0), (TimeSeriesSplit(2, gap=2), 2), (ev.HoldoutSplit(shuffle=False), 0)][seed % 3]
    leads, request = [], Plan.request

    def watched(plan, candidate, train, requests):
        parts = [one.rows.array() for one in requests if one.rows is not None]
        leads.extend(time[part].min() - time[train.rows.array()].max() for part in parts)
        return request(plan, candidate, train, requests)

    monkeypatch.setattr(Plan, "request", watched)
    found = []
    for order in (np.arange(len(X)), rng.permutation(len(X))):
        time, own = days[order], None if weights is None else weights[order]
        model = case.model(cv, inner_cv=2).fit(*case.dressed(X[order], codes[order]), time=time, sample_weight=own)
        found.append(numbers(model.evaluation_))
    np.testing.assert_allclose(*found, atol=1e-6, err_msg=str(case))
    assert min(leads) == gap + 1
