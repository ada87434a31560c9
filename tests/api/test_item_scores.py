"""Per-item scores, training seeds and ranks."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.metrics import f1_score, make_scorer
from support import bounds, codes

import sklearn_evalplus as ev
from sklearn_evalplus import plot

N = 120
DIFFICULTY, PASSAGES = np.random.default_rng(0).normal(size=N), np.arange(N) ** 2 // 600


def runs(n_seeds, shift=0.0, seed=0):
    rng = np.random.default_rng([seed, n_seeds])
    return shift + DIFFICULTY + rng.normal(size=(n_seeds, N)) + 0.2 * rng.normal(size=(n_seeds, 1))


def long(values):
    return {"row": np.tile(np.arange(N), len(values)), "seed": np.repeat(np.arange(len(values)), N)}


def seeded(values, **options):
    return ev.evaluate_scores(values.ravel(), **long(values), **options)


def margin(*systems, level=0.95, factor=1):
    """Cochran and Cox's, from two-way analyses of variance."""
    means = systems[0].mean(axis=0) - (systems[1].mean(axis=0) if systems[1:] else 0)
    many = [one for one in systems if len(one) > 1]
    terms = np.array([one.mean(axis=1).var(ddof=1) / len(one) for one in many])
    residuals = [one - one.mean(axis=0) - one.mean(axis=1, keepdims=True) + one.mean() for one in many]
    noise = np.array([(one**2).sum() / (len(one) - 1) / (N - 1) / one.size for one in residuals])
    if len(many) < len(systems):
        terms += len(many[0]) * np.maximum(terms - noise, 0)
    terms = np.append(terms, max(0, factor * means.var(ddof=1) / N - noise.sum()))
    return stats.t.ppf((1 + level) / 2, [*(len(one) - 1 for one in many), N - 1]) @ terms / terms.sum() ** 0.5


def test_the_interval_is_statsmodels_clustered_one():
    fit = sm.OLS(DIFFICULTY, np.ones(N)).fit(cov_type="cluster", cov_kwds={"groups": PASSAGES}, use_t=True)
    evaluation = ev.evaluate_scores(DIFFICULTY, groups=PASSAGES)
    assert bounds(evaluation.interval()) == pytest.approx([fit.params[0], *fit.conf_int()[0]])
    assert not ev.evaluate_scores(DIFFICULTY).notes


def test_the_test_is_a_paired_t_whatever_the_order_of_the_lines():
    (a, b), order = runs(2), np.random.default_rng(0).permutation(N)
    entries = {"a": ev.evaluate_scores(a, row=range(N)), "b": ev.evaluate_scores(b[order], row=order)}
    assert ev.compare_evaluations(entries).pairs[0].pvalue == pytest.approx(stats.ttest_rel(a, b).pvalue)


def test_options():
    is_right, weights = DIFFICULTY > -1, 1.0 + PASSAGES
    assert ev.evaluate_scores(is_right).interval() == ev.stats.proportion_interval(is_right.sum(), N)
    assert ev.evaluate_scores(DIFFICULTY, sample_weight=weights).score() == pytest.approx(
        np.average(DIFFICULTY, weights=weights)
    )
    loss = ev.evaluate_scores(DIFFICULTY + 9, greater_is_better=False, metric="errors", name="parser")
    assert (loss.score("errors"), "parser" in str(loss)) == (pytest.approx(-9 - DIFFICULTY.mean()), True)
    high = [5] * 11 + [1]
    assert ev.evaluate_scores(high, score_range=(1, 5)).interval().high == 5 < ev.evaluate_scores(high).interval().high
    steady = 0.7 + DIFFICULTY / 50
    assert bounds(ev.evaluate_scores(steady, score_range=(0, 1)).interval()) == pytest.approx(
        bounds(ev.evaluate_scores(steady).interval()), abs=1e-4
    )


@pytest.mark.parametrize("level", [0.8, 0.99])
def test_the_interval_over_seeds(level):
    values = runs(4)
    expected = values.mean() + margin(values, level=level) * np.array([0, -1, 1])
    assert bounds(seeded(values).interval(confidence_level=level)) == pytest.approx(expected)
    assert "The seeds give" in str(seeded(values))


@pytest.mark.parametrize("n_seeds", [1, 2, 6])
def test_systems_may_have_any_numbers_of_seeds(n_seeds):
    a, b = runs(3, 0.3), runs(n_seeds)
    for entries in ({"a": seeded(a), "b": seeded(b)}, {"b": seeded(b), "a": seeded(a)}):
        comparison = ev.compare_evaluations(entries)
        pair = comparison.pair("a", "b")
        assert (pair.difference, pair.high - pair.difference) == pytest.approx((a.mean() - b.mean(), margin(a, b)))
        assert margin(a, b, level=1 - pair.pvalue) == pytest.approx(abs(pair.difference))
        assert ("single_seed" in codes(comparison)) == (n_seeds == 1)
        assert comparison.retest(test=pair.method).pairs == comparison.pairs
    with pytest.raises(ValueError, match="ignores the seeds"):
        comparison.retest(test="influence_t")
    with pytest.raises(ValueError, match="ignore the training seeds"):
        seeded(a).interval(method="bootstrap")


def test_seeds_on_shared_folds_are_no_repeats():
    values = runs(3)
    options = {**long(values), "scoring": "neg_mean_squared_error"}
    entries = {
        name: ev.evaluate_predictions(np.zeros(3 * N), one.ravel(), fold=options["row"] % 4, **options)
        for name, one in {"a": values, "b": 1.5 * runs(3, seed=1)}.items()
    }
    pair = ev.compare_evaluations(entries).pairs[0]
    assert pair.high - pair.difference == pytest.approx(
        margin(values**2, 2.25 * runs(3, seed=1) ** 2, factor=2.25), rel=0.02
    )
    with pytest.raises(ValueError, match="different folds"):
        ev.evaluate_predictions(np.zeros(3 * N), values.ravel(), fold=options["row"] % (2 + options["seed"]), **options)


def test_seeds_with_an_own_scorer_survive_saving(tmp_path):
    def evaluate(values, scoring):
        return ev.evaluate_predictions(
            np.tile(DIFFICULTY > 0, len(values)), values.ravel() > 0, **long(values), scoring={"f1": scoring}
        )

    own, values = make_scorer(lambda y, p: (2 * (y & p).sum()) / (y.sum() + p.sum())), runs(3)
    assert evaluate(values, "f1").score() == pytest.approx(
        np.mean([f1_score(DIFFICULTY > 0, one > 0) for one in values])
    )
    found = {}
    for scoring in ("f1", own):
        ev.compare_evaluations({"a": evaluate(values, scoring), "b": evaluate(runs(5), scoring)}).save(
            tmp_path / "saved"
        )
        pair = ev.compare_evaluations(ev.load_result(tmp_path / "saved").evaluations).pairs[0]
        found[scoring] = pair.high - pair.low
    assert found[own] == pytest.approx(found["f1"], rel=0.1)


def test_the_results_are_ordinary_ones(tmp_path):
    values = runs(3)
    table = pd.DataFrame({"score": values.ravel() > 0, **long(values)}).sample(frac=1, random_state=0)
    table["row"], clean = table["row"].map("q{}".format), seeded(values > 0)
    from_json = pd.read_json(io.StringIO(table.to_json(orient="records", lines=True)), lines=True)
    for read in (pd.read_csv(io.StringIO(table.to_csv())), from_json):
        ev.evaluate_scores(read["score"], row=read["row"], seed=read["seed"]).save(tmp_path / "saved")
        assert bounds(ev.load_result(tmp_path / "saved").interval()) == pytest.approx(bounds(clean.interval()))
    assert clean.subgroups(dict(enumerate(DIFFICULTY > 0))).pvalue < 0.05
    assert "seeds_held_fixed" in codes(clean.sample_size(width=0.05))
    assert (
        pd.DataFrame(clean.predictions).groupby("seed")["score"].mean().tolist() == clean.to_frame()["score"].tolist()
    )
    for call in (clean.confusion_matrix, lambda: clean.rescore("accuracy"), lambda: plot.RocDisplay(clean)):
        with pytest.raises(ValueError, match="no labels"):
            call()


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        ([1, np.nan], {}, "scores has a missing.*row 1"),
        ([1, np.inf], {}, "scores has a missing or infinite.*row 1"),
        (["1", "n/a"], {}, "row 1.*'n/a'"),
        ([1, 7], {"score_range": (1, 5)}, "scores has 7 at row 1"),
        ([1, 2], {"score_range": (5, 1)}, "score_range must be"),
        ([1, 2], {"seed": [0, 1]}, "seed needs row"),
        ([1, 2], {"row": ["q", "q"], "seed": [0, 0]}, "q twice for one seed, at rows 0 and 1"),
        ([1, 2, 3], {"row": ["p", "q", "p"], "seed": [0, 0, 7]}, "seed 7 lacks row q"),
    ],
)
def test_bad_tables(scores, options, message):
    with pytest.raises(ValueError, match=message):
        ev.evaluate_scores(scores, **options)


def test_systems_that_do_not_match():
    whole = ev.evaluate_scores([1, 2, 4], row=list("pqr"))
    with pytest.raises(ValueError, match="has row q"):
        ev.compare_evaluations({"a": whole, "b": ev.evaluate_scores([1, 2], row=list("pr"))})
    with pytest.raises(ValueError, match="greater_is_better"):
        ev.compare_evaluations(
            {"a": whole, "b": ev.evaluate_scores([1, 2, 3], row=list("pqr"), greater_is_better=False)}
        )


def test_ranks_count_the_significant_pairs():
    entries = {f"s{i}": ev.evaluate_scores(DIFFICULTY + runs(1, seed=i)[0] + i / 3) for i in range(8)}
    comparison = ev.compare_evaluations(entries)
    ranks = pd.DataFrame(comparison.ranks).set_index("name")
    for name, row in ranks.iterrows():
        pairs = [comparison.pair(name, other) for other in entries if other != name]
        signs = [np.sign(pair.difference) for pair in pairs if pair.adjusted_pvalue < 0.05]
        assert (row["low"], row["high"]) == (1 + signs.count(-1), 8 - signs.count(1))
    assert ranks["rank"].tolist() == list(range(1, 9))
    assert ("rank [95% CI]" in str(comparison), " - " in str(comparison)) == (True, False)
    for options in ({"baseline": "s0"}, {"correction": None}):
        pd.testing.assert_frame_equal(
            pd.DataFrame(ev.compare_evaluations(entries, **options).ranks).set_index("name"), ranks
        )
    assert len(plot.RanksDisplay.from_result(comparison).ax_.patches) == 8
