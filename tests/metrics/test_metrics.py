import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa
from support import evaluate

from sklearn_evalplus import NestedKFold, metrics
from sklearn_evalplus._data.targets import Target
from sklearn_evalplus._scoring.resolve import make_metric, name_scorers
from sklearn_evalplus.metrics import ConfusionMatrix


def labels_of(table):
    cells = np.repeat(np.arange(np.size(table)), np.ravel(table))
    return np.divmod(cells, len(table))


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, 9999), st.booleans(), st.booleans(), st.sampled_from(["macro", "micro", "weighted", None]))
def test_agreement_with_scikit_learn_and_statsmodels(seed, is_weighted, is_text, average):
    rng = np.random.default_rng(seed)
    names = np.array(list("abcd")) if is_text else np.arange(4)
    true, predicted = names[rng.integers(3, size=25)], names[rng.integers(1, 4, size=25)]
    weights = {"sample_weight": rng.random(25) if is_weighted else None}
    assert metrics.uar_score(true, predicted, **weights) == pytest.approx(
        sk.balanced_accuracy_score(true, predicted, **weights)
    )
    expected = sk.fbeta_score(true, predicted, beta=2, average=average, **weights)
    assert metrics.f_alpha_score(true, predicted, alpha=2, average=average, **weights) == pytest.approx(expected)
    matrix = ConfusionMatrix.from_predictions(true, predicted, **weights)
    precision, recall, f, _ = sk.precision_recall_fscore_support(true, predicted, beta=2, **weights)
    (tn, fp), (fn, tp) = sk.multilabel_confusion_matrix(true, predicted, **weights).transpose(1, 2, 0)
    ours = [
        matrix.precision,
        np.nan_to_num(matrix.recall),
        matrix.f_alpha(2),
        matrix.tn,
        matrix.fp,
        matrix.fn,
        matrix.tp,
    ]
    np.testing.assert_allclose(ours, [precision, recall, f, tn, fp, fn, tp], atol=1e-12)
    each = tn / (tn + fp)
    expected = {
        "macro": each.mean(),
        "micro": tn.sum() / (tn + fp).sum(),
        "weighted": np.average(each, weights=tp + fn),
        None: each,
    }
    assert metrics.specificity_score(true, predicted, average=average, **weights) == pytest.approx(expected[average])
    ratings = np.column_stack([true, predicted, rng.permutation(true)])
    assert metrics.fleiss_kappa_score(ratings) == pytest.approx(fleiss_kappa(aggregate_raters(ratings)[0]))
    assert metrics.scott_pi_score(true, predicted) == pytest.approx(fleiss_kappa(aggregate_raters(ratings[:, :2])[0]))


BIT_FOR_BIT = "accuracy balanced_accuracy f1_macro f1_weighted f1_micro precision_macro recall_weighted"
BINARY_BIT_FOR_BIT = "f1 precision recall roc_auc average_precision"
CLOSE = "jaccard_macro matthews_corrcoef cohen_kappa neg_log_loss neg_brier_score roc_auc_ovr uar scott_pi gwet_ac1"


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=25)
@given(st.integers(0, 9999), st.sampled_from([2, 3, 11]), st.booleans())
def test_fast_formulas_equal_the_scorers(seed, n_classes, is_weighted):
    rng = np.random.default_rng(seed)
    y, rows = rng.permutation(np.arange(44) % n_classes), np.arange(44)
    target, metadata = Target(y, True), {"sample_weight": rng.random(44)} if is_weighted else {}
    probabilities = rng.integers(1, 5, (44, n_classes)).astype(float)  # with ties
    responses = {
        "predict": rng.integers(n_classes - seed % 2, size=44),
        "predict_proba": probabilities / probabilities.sum(axis=1)[:, None],
    }
    exact = BIT_FOR_BIT.split() + BINARY_BIT_FOR_BIT.split() * (n_classes == 2)
    for name, scorer in name_scorers([*exact, *CLOSE.split(), "neg_error_rate"], list(range(n_classes))).items():
        metric = make_metric(name, scorer, target, metadata, [])
        assert metric.formula is not None, name
        expected = metric.replay(target, rows, responses)
        assert metric.score(target, rows, responses) == (expected if name in exact else pytest.approx(expected)), name
        times = rng.integers(1, 4, (1, 44))
        weighted = metric.replay(target, rows, responses, times[0] * metadata.get("sample_weight", 1.0))
        assert metric.score(target, rows, responses, times[0] * 1.0) == pytest.approx(weighted), name


def test_a_function_that_only_shares_a_name_is_called_itself(data):
    def accuracy_score(y_true, y_pred):
        return 100 * np.mean(y_true == y_pred)

    evaluation = evaluate(
        LogisticRegression(), *data, scoring={"own": sk.make_scorer(accuracy_score), "real": "accuracy"}
    )
    assert evaluation.score("own") == pytest.approx(100 * evaluation.score("real"))


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        (ConfusionMatrix([[70, 30], [10, 90]]), [80, 80, 70, 90, 87.5, 75, 77.8, 81.8]),
        (ConfusionMatrix([[700, 300], [10, 90]]), [71.8, 80, 70, 90, 98.6, 23.1, 81.9, 36.7]),
        (ConfusionMatrix([[700, 300], [10, 90]]).normalized(), [80, 80, 70, 90, 87.5, 75, 77.8, 81.8]),
        (ConfusionMatrix([[700, 300], [100, 0]]), [63.6, 35, 70, 0, 87.5, 0, 77.8, 0]),
    ],
)
def test_confusion_tables(matrix, expected):
    measures = [matrix.accuracy, matrix.uar, *matrix.recall, *matrix.precision, *matrix.f_alpha()]
    np.testing.assert_allclose(100 * np.array(measures), expected, atol=0.05)
    assert matrix.error == 1 - matrix.accuracy


def test_printed_confusion_matrix():
    assert str(ConfusionMatrix([[700, 300], [10, 90]], ["well", "ill"])).splitlines()[:6] == [
        "true \\ predicted   well   ill",
        "well                700   300",
        "ill                  10    90",
        "",
        "raw / normalised   recall          precision       specificity     F1",
        "well               0.700 / 0.700   0.986 / 0.875   0.900 / 0.900   0.819 / 0.778",
    ]


def test_labels_order_the_matrix_and_may_add_a_class():
    matrix = ConfusionMatrix.from_predictions(list("aab"), list("abb"), labels=list("cba"))
    assert matrix.counts.tolist() == [[0, 0, 0], [0, 1, 0], [0, 1, 1]]
    assert matrix.uar == matrix.normalized().accuracy == 0.75


def test_published_agreement_values():
    first, second = labels_of([[13, 0, 0], [0, 20, 7], [0, 4, 56]])  # the README of Gwet's irrCAC
    assert metrics.gwet_ac1_score(first, second) == pytest.approx(0.8493305, abs=1e-7)
    assert metrics.scott_pi_score(first, second) == pytest.approx(0.7962397, abs=1e-7)
    assert metrics.gwet_ac1_score(first, second, labels=range(4)) > 0.86
    assert metrics.specific_agreement_score(first, second, average=None) == pytest.approx([1, 40 / 51, 112 / 123])
    counts = [  # Wikipedia's worked example of Fleiss' kappa
        [0, 0, 0, 0, 14], [0, 2, 6, 4, 2], [0, 0, 3, 5, 6], [0, 3, 9, 2, 0], [2, 2, 8, 1, 1],
        [7, 7, 0, 0, 0], [3, 2, 6, 3, 0], [2, 5, 3, 2, 2], [6, 5, 2, 1, 0], [0, 2, 2, 3, 7],
    ]  # fmt: skip
    assert metrics.fleiss_kappa_score([np.repeat(range(5), row) for row in counts]) == pytest.approx(0.21, abs=5e-4)
    assert metrics.fleiss_kappa_score([[1, 2], [2, 1], [1, 2]]) == -1


def test_uar_averages_the_classes_of_the_truth():
    assert metrics.uar_score(list("aaaabb"), list("aaacbb")) == 0.875
    assert metrics.uar_score(list("aaaabb"), list("aaacbb"), labels=["a"]) == 0.75


@pytest.mark.parametrize("negative", [0, -1, False])
def test_the_default_positive_label(negative):
    assert metrics.f_alpha_score([negative, True, True], [negative, negative, True]) == pytest.approx(2 / 3)
    assert metrics.specificity_score([negative, True, True], [negative, negative, True]) == 1
    assert metrics.specificity_score([negative, True, True], [negative, negative, True], pos_label=negative) == 0.5


def test_zero_division():
    assert (
        metrics.f_alpha_score([0, 0], [0, 0], zero_division=1.0)
        == metrics.specificity_score([1], [1], zero_division=1)
        == 1
    )


def test_costs():
    true, predicted = labels_of([[700, 300], [10, 90]])
    score = metrics.cost_weighted_accuracy_score
    assert score(true, predicted) == pytest.approx(sk.accuracy_score(true, predicted))
    assert score(true, predicted, class_weight="balanced") == pytest.approx(0.8)
    expected = sk.accuracy_score(true, predicted, sample_weight=np.where(true, 5, 1))
    assert score(true, predicted, class_weight={1: 5}) == pytest.approx(expected)
    assert score(true, predicted, cost_matrix=[[0, 5], [1, 0]], labels=[1, 0]) == pytest.approx(expected)


def test_lift_treats_ties_and_weights_as_rows():
    true, scores = np.array([1, 0, 1, 0, 0, 1]), np.array([5, 4, 4, 4, 2, 1])
    assert metrics.lift_score(true, scores, depth=1 / 3) == pytest.approx((1 + 1 / 3) / 3 * 3)
    assert metrics.lift_score(true, np.zeros(6)) == metrics.lift_score(true, scores, depth=1) == pytest.approx(1)
    times = [2, 1, 0, 3, 1, 1]
    np.testing.assert_allclose(
        metrics.lift_curve(true, scores, sample_weight=times),
        metrics.lift_curve(true.repeat(times), scores.repeat(times)),
    )
    assert metrics.lift_score(np.where(true, "y", "n"), scores, pos_label="y") == pytest.approx(2)


@pytest.mark.parametrize(
    ("name", "scorer"),
    [
        ("uar", metrics.make_uar_scorer()),
        ("f_alpha", metrics.make_f_alpha_scorer()),
        ("sensitivity", "recall"),
        ("neg_error_rate", sk.make_scorer(sk.zero_one_loss, greater_is_better=False)),
        ("cohen_kappa", sk.make_scorer(sk.cohen_kappa_score)),
        ("lift", sk.make_scorer(metrics.lift_score, response_method="predict_proba")),
        *[
            (name, sk.make_scorer(getattr(metrics, f"{name}_score")))
            for name in ("specificity", "cost_weighted_accuracy", "scott_pi", "gwet_ac1", "specific_agreement")
        ],
    ],
)
def test_each_name_equals_its_scorer_in_scikit_learn(data, name, scorer):
    expected = cross_val_score(
        LogisticRegression(), *data, cv=NestedKFold(), scoring=pickle.loads(pickle.dumps(scorer))
    )
    np.testing.assert_allclose(evaluate(LogisticRegression(), *data, scoring=name).scores[name], expected)


@pytest.mark.parametrize("options", [{"average": "macro"}, {"pos_label": "no"}])
def test_f_alpha_scorer_on_string_labels(data, options):
    X, y = data[0], np.where(data[1], "yes", "no")
    theirs = sk.make_scorer(sk.fbeta_score, beta=2, **{"pos_label": None, **options})
    expected = cross_val_score(LogisticRegression(), X, y, cv=NestedKFold(), scoring=theirs)
    ours = metrics.make_f_alpha_scorer(2, **options)
    np.testing.assert_allclose(cross_val_score(LogisticRegression(), X, y, cv=NestedKFold(), scoring=ours), expected)
    np.testing.assert_allclose(evaluate(LogisticRegression(), X, y, scoring=ours).scores["score"], expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda: metrics.uar_score([0, 1], [0, 1], labels=[0, 1, 2]),
        lambda: metrics.scott_pi_score([1, 1], [1, 1]),
        lambda: metrics.gwet_ac1_score([1, 1], [1, 1]),
        lambda: metrics.lift_score([0, 0], [0.1, 0.2]),
    ],
)
def test_undefined_values_are_nan_with_a_warning(call):
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(call())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.uar_score(["0", "1"], [0, 1]), "string and number"),
        (lambda: metrics.f_alpha_score(["0", "1"], [0, 1]), "string and number"),
        (lambda: metrics.uar_score([0, 1], [0.2, 0.7]), "continuous"),
        (lambda: metrics.uar_score([0, 1], [0]), "same length"),
        (lambda: metrics.f_alpha_score(["no", "yes"], ["no", "yes"]), "pos_label.*average"),
        (lambda: metrics.f_alpha_score([1, 2], [1, 2]), "pos_label"),
        (lambda: metrics.make_f_alpha_scorer(-1), "alpha"),
        (lambda: metrics.make_f_alpha_scorer(average=None), "average"),
        (lambda: metrics.make_uar_scorer(lables=[1]), "Did you mean 'labels'"),
        (lambda: metrics.lift_score([0, 1], [0, 1], depth=10), "depth"),
        (lambda: metrics.cost_weighted_accuracy_score([0, 1, 2], [0, 1, 2], cost_matrix=[[0, 1], [1, 0]]), "shape"),
        (lambda: metrics.cost_weighted_accuracy_score([0, 1], [0, 1], class_weight={"1": 2}), "class_weight names"),
        (lambda: ConfusionMatrix([[1, 2, 3]]), "square"),
        (lambda: ConfusionMatrix.from_predictions([0, 1], [0, 2], labels=[0, 1]), r"lacks \[2\]"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_pandas_costs_and_counts_are_read_by_label():
    truth, predicted = ["no", "no", "no", "yes"], ["no"] * 4
    costs = pd.DataFrame([[0, 9], [1, 0]], index=["yes", "no"], columns=["yes", "no"])
    for options in ({"class_weight": pd.Series({"yes": 9, "no": 1})}, {"cost_matrix": costs}):
        assert metrics.cost_weighted_accuracy_score(truth, predicted, **options) == 0.25
    matrix = metrics.ConfusionMatrix(pd.crosstab(pd.Series(list("aabb")), pd.Series(list("aacc"))))
    assert (matrix.accuracy, matrix.labels.tolist()) == (0.5, ["a", "b", "c"])
    assert metrics.ConfusionMatrix(pd.DataFrame({1: [5, 1], 2: [1, 3]})).accuracy == 0.8  # a default index is no label
    assert metrics.ConfusionMatrix(pd.crosstab(pd.Series([0, 1]), pd.Series([1, 2]))).accuracy == 0
