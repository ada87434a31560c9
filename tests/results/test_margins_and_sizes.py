"""What a margin or a planned size reads, and when it is refused."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import make_scorer, mean_squared_error

import sklearn_evalplus as ev

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_evalplus.exceptions.ReliabilityWarning")
RNG = np.random.default_rng(0)
X = RNG.normal(size=2000)
VALUES, CLASSES = X + RNG.normal(size=2000), 1 * (RNG.random(2000) < expit(X - 0.5))
SITE, FOLD = np.arange(2000) // 100, np.arange(2000) % 10


def marks(accuracy, n_seeds, n=2000):
    seed, row = np.indices((n_seeds, n)).reshape(2, -1)
    right = np.random.default_rng(int(100 * accuracy)).random(len(row)) < accuracy
    return right.reshape(n_seeds, n), ev.evaluate_scores(right, row=row, seed=seed)


def test_a_mean_over_seeds_needs_fewer_items_than_single_marks():
    (a, first), (b, second) = marks(0.75, 10), marks(0.6, 10)
    size = ev.compare_evaluations({"a": first, "b": second}).sample_size("a", "b", difference=0.1)
    assert size.n == np.ceil(2.8016**2 * (a.mean(axis=0) - b.mean(axis=0)).var(ddof=1) / 0.1**2)


def test_a_margin_names_the_interval_that_it_reads():
    systems = {"a": marks(0.7, 1)[1], "b": marks(0.6, 1)[1]}
    assert "Bonett and Price" in ev.compare_evaluations(systems).equivalence("a", "b", margin=0.1).methods_text()
    mixed = ev.compare_evaluations(systems | {"c": marks(0.5, 3)[1]})
    assert "seeds" not in mixed.equivalence("a", "b", margin=0.1).methods_text()
    assert "Two single runs" in mixed.methods_text()


def test_refusals_name_their_cause():
    scorer = make_scorer(mean_squared_error, multioutput=[0.9, 0.1], greater_is_better=False)
    with pytest.raises(ValueError, match="Pass scoring= to by_label"):
        ev.evaluate_predictions(np.c_[VALUES, X], np.c_[X, X], scoring=scorer).by_label()
    times = np.rec.fromarrays([CLASSES[:50] == 1, np.exp(VALUES[:50])])
    with pytest.raises(ValueError, match="C-index is undefined"):
        ev.evaluate_predictions(times, X[:50], fold=np.arange(50)).sample_size(width=0.1)
    unweighted = ev.evaluate_predictions(times, X[:50], sample_weight=FOLD[:50] % 2).subgroups(FOLD[:50] % 2)
    assert list(unweighted.evaluations) == [1]
