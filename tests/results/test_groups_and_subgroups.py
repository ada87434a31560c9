import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.naive_bayes import GaussianNB
from support import bounds, evaluate

from sklearn_evalplus import NestedKFold, compare_estimators, evaluate_predictions, load_result, plot
from sklearn_evalplus.exceptions import ReliabilityWarning

RNG = np.random.default_rng(0)
SUBJECT = RNG.permutation(np.repeat(np.arange(60), RNG.integers(1, 6, 60)))
NAMES = np.array([f"s{subject}" for subject in SUBJECT])
Y = (SUBJECT % 3 == 0).astype(int)
X = RNG.normal(size=(len(Y), 3)) + RNG.normal(size=(60, 3))[SUBJECT] + Y[:, None]
SITE = np.array(["north", "south"])[SUBJECT % 2]
CV = NestedKFold(3, n_repeats=2, random_state=0)
RESULT = evaluate(LogisticRegression(), X, Y, groups=NAMES, cv=CV, scoring=["accuracy", "roc_auc"])
TABLE = pd.DataFrame(RESULT.predictions)


def as_table(table, **more):
    folds = {"fold": table.split % 3, "repeat": table.split // 3, "row": table.row}
    return evaluate_predictions(table.y_true, y_proba=table.proba_1, **folds, **more)


def test_by_group_equals_a_table_of_the_groups_means(tmp_path):
    assert TABLE.group.tolist() == NAMES[TABLE.row].tolist()
    means = TABLE.groupby(["split", "group"], as_index=False)[["y_true", "proba_1"]].mean()
    expected = as_table(means.assign(row=means.group, y_true=means.y_true.astype(int)))
    grouped = RESULT.by_group()
    assert bounds(grouped.interval(method="guarded_t")) == pytest.approx(bounds(expected.interval(method="guarded_t")))
    assert "60 groups" in str(grouped)
    grouped.save(tmp_path / "result")
    assert str(load_result(tmp_path / "result")) == str(grouped)


def test_a_vote_counts_labels_and_a_mean_weighs_confidence():
    table = evaluate_predictions([1, 1, 1, 0, 0], y_proba=[0.45, 0.45, 0.95, 0.4, 0.7], groups=list("aaabb"))
    assert table.by_group().predictions["y_pred"].tolist() == [1, 1]
    assert table.by_group("vote").predictions["y_pred"].tolist() == [0, 1]  # the scores break a tie


def test_a_regression_averages_the_predictions():
    values = np.sin(SUBJECT)
    rows = evaluate(Ridge(), X, values, groups=NAMES, cv=3)
    expected = pd.DataFrame(rows.predictions).groupby("group").y_pred.mean()
    grouped = rows.by_group().predictions
    assert grouped["y_pred"] == pytest.approx(expected[grouped["group"]].to_numpy())


def test_a_comparison_by_group_tests_the_groups_decisions():
    models = {"linear": LogisticRegression(), "bayes": GaussianNB()}
    rows = compare_estimators(models, X, Y, groups=NAMES, cv=CV, scoring="accuracy")
    grouped = rows.by_group()
    assert grouped.evaluations["linear"].score() == RESULT.by_group().score()
    assert grouped.pairs[0].difference != rows.pairs[0].difference


def test_by_group_refuses_what_it_cannot_decide():
    with pytest.raises(ValueError, match="Group 'a' has several labels"):
        evaluate_predictions([0, 1, 1], [0, 1, 1], groups=list("aab")).by_group("vote")
    with pytest.raises(ValueError, match="needs groups"):
        evaluate_predictions([0, 1, 1], [0, 1, 1]).by_group()
    with pytest.raises(ValueError, match='combine="vote"'):
        evaluate_predictions([0, 1, 1], [0, 1, 1], groups=list("abb")).by_group()


def test_a_subgroup_of_a_test_set_equals_a_table_of_its_rows():
    scores = 1 / (1 + np.exp(-X[:, 0]))
    result = evaluate_predictions(Y, y_proba=scores, groups=NAMES, scoring=["roc_auc", "uar"]).subgroups(
        pd.Series(SITE)
    )
    for site, evaluation in result.evaluations.items():
        own = site == SITE
        expected = evaluate_predictions(Y[own], y_proba=scores[own], groups=NAMES[own], scoring="roc_auc")
        assert evaluation.score() == pytest.approx(roc_auc_score(Y[own], scores[own]))
        assert bounds(evaluation.interval()) == pytest.approx(bounds(expected.interval()))
    assert result.to_frame().n_groups.tolist() == [30, 30]
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
    assert "north" in result.to_latex() + result.methods_text()
    assert len(plot.RocDisplay.from_result(result).ax_.get_legend().get_texts()) == 3


def test_subgroups_of_folds_have_their_own_scores_and_wider_intervals(tmp_path):
    south = RESULT.subgroups(SITE).evaluations["south"]
    own = TABLE[SITE[TABLE.row] == "south"]
    assert south.score() == pytest.approx(accuracy_score(own.y_true, own.y_pred))
    assert south.interval().high - south.interval().low > RESULT.interval().high - RESULT.interval().low
    south.save(tmp_path / "result")
    assert str(load_result(tmp_path / "result")) == str(south)


def test_a_subgroup_that_is_spread_unevenly_over_the_folds_is_pooled():
    truth, folds = [0, 1] * 20, np.arange(40) // 20
    result = evaluate_predictions(truth, [1, *truth[1:]], fold=folds).subgroups((np.arange(40) == 0) | (folds == 1))
    assert result.evaluations[True].score() == 20 / 21


def test_labels_follow_the_lines_of_a_shuffled_table_or_the_rows_names():
    shuffled = TABLE.sample(frac=1, random_state=0)
    result = as_table(shuffled, groups=shuffled.group)
    expected = RESULT.subgroups(SITE).evaluations["north"].score()
    assert result.subgroups(SITE[shuffled.row]).evaluations["north"].score() == pytest.approx(expected)
    assert result.subgroups(dict(enumerate(SITE))).evaluations["north"].score() == pytest.approx(expected)
    by_subject = RESULT.by_group()
    assert str(by_subject.subgroups(SITE)) == str(by_subject.subgroups(dict(zip(NAMES, SITE, strict=True))))
    with pytest.raises(ValueError, match="by has 3 labels"):
        result.subgroups([1, 2, 3])


def test_a_small_subgroup_says_so_and_does_not_stop_the_others():
    result = RESULT.subgroups(np.where(SUBJECT == 1, "tiny", "rest"))
    assert np.isnan(result.evaluations["tiny"].score("roc_auc"))
    with pytest.warns(ReliabilityWarning, match="no interval"):
        assert np.isnan(result.evaluations["tiny"].interval("accuracy").low)
    assert result.evaluations["rest"].score("roc_auc") == pytest.approx(RESULT.score("roc_auc"), abs=0.02)
    assert "none of class 1" in " ".join(str(result).split())


def scores_by_label(subgroups):
    return {label: one.score() for label, one in subgroups.evaluations.items()}


def test_a_series_of_labels_goes_by_the_names_in_its_index():
    grouped, sites = RESULT.by_group(), pd.Series(SITE).groupby(NAMES).first()
    expected = scores_by_label(grouped.subgroups(SITE))
    assert scores_by_label(grouped.subgroups(sites)) == scores_by_label(grouped.subgroups(sites[::-1])) == expected
    with pytest.raises(ValueError, match="a dict by the rows' names"):
        grouped.subgroups(sites.to_numpy())  # sorted by name, or in the order of the rows?


def test_an_index_of_numbers_may_name_the_rows_or_the_lines():
    table = pd.DataFrame({"row": [2, 0, 3, 1], "y": [1, 0, 1, 0], "guess": [1, 1, 1, 1], "site": list("abab")})
    result = evaluate_predictions(table.y, table.guess, row=table.row)
    by_name = table.set_index("row").site
    for by in (table.site, by_name, by_name.sort_index().to_dict()):
        assert scores_by_label(result.subgroups(by)) == {"a": 1, "b": 0}
    with pytest.raises(ValueError, match="to_dict"):
        result.subgroups(by_name.sort_index())


def test_a_subgroup_does_not_describe_other_splits_than_were_run():
    result = evaluate(GaussianNB(), X, Y, groups=NAMES, cv=3)
    part = result.subgroups(np.isin(np.arange(len(Y)), result.splits[0][1])).evaluations[True]
    assert str(part).startswith("Subgroup True, in one test part")
    assert "held-out" not in part.methods_text()
    assert "The subgroup north of True had" in part.subgroups(SITE).evaluations["north"].methods_text()


@pytest.mark.parametrize("display", [plot.RocDisplay, plot.PrecisionRecallDisplay, plot.DecisionCurveDisplay])
def test_a_subgroup_without_weight_costs_the_others_no_curve(display):
    sites = np.where(SUBJECT < 9, "east", SITE)
    result = evaluate_predictions(Y, y_proba=1 / (1 + np.exp(-X[:, 0])), sample_weight=sites != "east")
    legend = display.from_result(result.subgroups(sites)).ax_.get_legend()
    names = [text.get_text().split(" (")[0] for text in legend.get_texts()]
    # The two differ in their share of positives, so a line that depends on it would be wrong for one.
    assert names == [
        "north",
        "south",
        *{plot.RocDisplay: ["chance"], plot.DecisionCurveDisplay: ["treat none"]}.get(display, []),
    ]
