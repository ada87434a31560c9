"""The part of the calibration benchmark on margins, subgroups, sites, sample sizes, seeds, ranks and other targets.

A cell makes one run, and returns its outcomes by name. A name that starts with a key of ``NOMINAL`` is an error rate.
"""

import warnings
from collections import defaultdict
from functools import cache, partial

import numpy as np
import populations as pop
from harness import is_too_often, rate, seeded
from scipy.special import expit, logit, ndtr, ndtri
from sklearn.base import RegressorMixin

import sklearn_evalplus as ev
from sklearn_evalplus.metrics import make_horizon_scorer

NOMINAL = {"false alarms": 0.05, "misses": 0.05, "false non-inferiority": 0.025}
QUIET = {"progress": False}


def misses(interval, truth):
    return not interval.low <= truth <= interval.high


def ranked(rng, y, auc, shared=0.0):
    """Normal scores with this AUC. ``shared`` is a part of their noise, of variance 1, that another model has too."""
    noise = rng.normal(size=len(y)) if np.ndim(shared) == 0 else (rng.normal(size=len(y)) + shared) / np.sqrt(2)
    return noise + np.sqrt(2) * ndtri(auc) * (y - 0.5)


def two_models(rng, n, aucs, scoring, positives=0.3):
    y, shared = pop.labels(rng, n, positives), rng.normal(size=n)
    scores = {name: ranked(rng, y, auc, shared) for name, auc in zip("ab", aucs, strict=True)}
    return ev.compare_evaluations(
        {name: ev.evaluate_predictions(y, y_score=one, scoring=scoring) for name, one in scores.items()}
    )


def margin_on_a_test_set(rng, scoring, n):
    margin = 0.05 if scoring == "roc_auc" else np.diff(ndtr(ndtri([0.75, 0.8]) / np.sqrt(2)))[0]
    result = two_models(rng, n, (0.75, 0.8), scoring).equivalence("a", "b", margin=margin)
    return {"false non-inferiority": result.is_noninferior}


@cache
def gap_of_blocks(n):
    rng = np.random.default_rng(0)
    fresh, gaps = pop.gaussian(rng, 40_000), []
    for _ in range(400):
        X, y, *_ = pop.gaussian(rng, n)
        gaps.append(np.subtract(*(pop.Centroid(block).fit(X, y).score(*fresh[:2]) for block in (0, 2))))
    return np.mean(gaps)


def margin_on_folds(rng, cv):
    comparison = ev.compare_estimators(
        {"a": pop.Centroid(2), "b": pop.Centroid(0)}, *pop.gaussian(rng, 200)[:2], cv=cv, **QUIET
    )
    return {"false non-inferiority": comparison.equivalence("a", "b", margin=gap_of_blocks(200)).is_noninferior}


def subgroups(rng, sizes, scoring, positives=0.3, rows_of_a_subject=1, cv="none"):
    """Subgroups that differ in nothing; then the same, with a weaker signal in the first."""
    by, found = np.repeat(np.arange(len(sizes)), sizes), {}
    for outcome, loss in {"false alarms": 0, "power": 0.6}.items():
        if rows_of_a_subject > 1:
            by = rng.permutation(by)  # so that a subject is in several
            X, y, groups, _ = pop.grouped(rng, len(by), rows_of_a_subject, True, positives)
        else:
            X, y, groups, _ = pop.gaussian(rng, len(by), positives=positives)
        X -= loss * 1.68 * pop.STRENGTH * (y - 0.5)[:, None] * (by == 0)[:, None]
        if cv == "none":
            result = ev.evaluate_predictions(y, y_score=X[:, :5].sum(axis=1), groups=groups, scoring=scoring)
        else:
            result = (
                ev.NestedCrossValidator(pop.Centroid(), cv=cv, scoring=scoring, refit=False, **QUIET)
                .fit(X, y, groups=groups)
                .evaluation_
            )
        found[outcome] = result.subgroups(by).pvalue < 0.05
    return found


def sites(rng, n_sites, tau, scoring="roc_auc", typical=200):
    truths = expit(rng.normal(logit(0.78), tau, n_sites + 1))
    site = np.repeat(np.arange(n_sites), (typical * rng.lognormal(0, 0.6, n_sites)).astype(int) + 20)
    y = 1 * (rng.random(len(site)) < 0.2)
    auc = truths if scoring == "roc_auc" else ndtr(np.sqrt(2) * ndtri(truths))
    result = ev.evaluate_predictions(y, y_score=ranked(rng, y, auc[site]), scoring=scoring).by_site(site)
    return {"misses: pooled": misses(result.pooled(), 0.78), "misses: new site": misses(result.new_site(), truths[-1])}


def sites_of_losses(rng):
    result = ev.evaluate_scores(rng.normal(size=900) ** 2).by_site(np.arange(900) // 30)
    return {"misses: pooled": misses(result.pooled(), 1)}


def sites_on_folds(rng, scoring):
    """Twenty like sites of 100 rows, each of which five folds cut into pieces."""

    def evaluated(n, **splits):
        x = rng.normal(size=n)
        y = x + rng.normal(size=n) if scoring == "r2" else rng.random(n) < expit(x - 1)
        return ev.evaluate_predictions(y, **{"y_pred" if scoring == "r2" else "y_score": x}, scoring=scoring, **splits)

    pooled = evaluated(2000, fold=np.arange(2000) % 5).by_site(np.arange(2000) // 100).pooled()
    return {"misses: pooled": misses(pooled, evaluated(100_000).score())}


def subgroups_with_seeds(rng):
    values = rng.normal(size=(3, 200)) + rng.normal(0, 0.08, (5, 3, 1)) + rng.normal(0, 0.5, (5, 3, 200))
    seed, row = np.indices((5, 600)).reshape(2, -1)
    return {"false alarms": ev.evaluate_scores(values.ravel(), row=row, seed=seed).subgroups(row // 200).pvalue < 0.05}


def planned_width(rng, scoring, positives):
    def tested(n):
        y = pop.labels(rng, n, positives)
        return ev.evaluate_predictions(y, y_score=ranked(rng, y, 0.8), scoring=scoring)

    size = tested(500).sample_size(width=0.06)
    interval = tested(size.n).interval()
    needed = tested(30_000).sample_size(width=0.06).n
    return {
        "width, of 100 planned": (interval.high - interval.low) / 0.06,
        "misses: the range of n": misses(size, needed),
    }


def planned_power(rng, scoring):
    gap = 0.04 if scoring == "roc_auc" else np.diff(ndtr(ndtri([0.76, 0.8]) / np.sqrt(2)))[0]
    size = two_models(rng, 500, (0.76, 0.8), scoring).sample_size("a", "b", difference=gap)
    return {"power, of 80 planned": two_models(rng, size.n, (0.76, 0.8), scoring).pairs[0].pvalue < 0.05}


def system(rng, difficulty, n_seeds, spread, skill=0.0):
    """Right and wrong answers. The recipe's accuracy is ``ndtr((skill + 1) / sqrt(1.5 + spread ** 2))``."""
    n = len(difficulty)
    ability = skill + 1 + rng.normal(0, 0.5, n) + rng.normal(0, 0.5, (n_seeds, n)) + rng.normal(0, spread, (n_seeds, 1))
    lines = {"row": np.tile(np.arange(n), n_seeds), "seed": np.repeat(np.arange(n_seeds), n)}
    return ev.evaluate_scores((ability > difficulty).ravel(), **lines)


def seeds(rng, counts, spread, n=500):
    difficulty = rng.normal(size=n)
    a, b, better = (
        system(rng, difficulty, k, spread, skill) for k, skill in zip([*counts, counts[1]], [0, 0, 0.3], strict=True)
    )
    pvalues = [ev.compare_evaluations({"a": a, "b": other}).pairs[0].pvalue for other in (b, better)]
    truth = ndtr(1 / np.sqrt(1.5 + spread**2))
    return {"false alarms": pvalues[0] < 0.05, "power": pvalues[1] < 0.05, "misses": misses(a.interval(), truth)}


def ranks(rng, step, n_seeds):
    difficulty = rng.normal(size=500)
    table = ev.compare_evaluations(
        {str(i): system(rng, difficulty, n_seeds, 0.05 * (n_seeds > 1), -step * i) for i in range(1, 9)}
    ).ranks
    truths = np.array(table["name"], dtype=int)
    return {"misses: any rank": ((truths < table["low"]) | (truths > table["high"])).any()}


class Linear(RegressorMixin, pop.OnBlock):
    def fit(self, X, y):
        self.centre_, self.level_ = self.features(X).mean(axis=0), y.mean()
        self.coef_ = np.linalg.lstsq(self.features(X) - self.centre_, y - self.level_, rcond=None)[0]
        return self

    def predict(self, X):
        return self.level_ + (self.features(X) - self.centre_) @ self.coef_


class Exponential(pop.OnBlock):
    """A constant hazard that is log-linear in the features."""

    def fit(self, X, y):
        design, self.coef_ = self._design(X), np.zeros(pop.WIDTH + 1)
        for _ in range(8):
            expected = np.exp(design @ self.coef_) * y["time"]
            self.coef_ += np.linalg.solve(
                (design.T * expected) @ design + np.eye(len(self.coef_)),
                design.T @ (y["event"] - expected) - self.coef_,
            )
        return self

    def _design(self, X):
        return np.column_stack([np.ones(len(X)), self.features(X)])

    def predict(self, X):
        return np.exp(self._design(X) @ self.coef_)

    def predict_survival_function(self, X):
        return [lambda time, rate=rate: np.exp(-rate * time) for rate in self.predict(X)]


def times(rng, n, follow_up, size=1):
    """With a ``size``, groups share half of their features' variance, and a frailty."""
    groups = np.arange(n) // size
    X = (rng.normal(size=(n, 15)) + rng.normal(size=(n, 15))[groups]) / np.sqrt(2)
    event_times = rng.exponential(np.exp(-0.6 * X @ pop.STRENGTH + 0.5 * rng.normal(size=n)[groups]))
    ends = rng.exponential(follow_up, n)
    y = np.rec.fromarrays([event_times <= ends, np.minimum(event_times, ends)], names=["event", "time"])
    return pop.Sample(X, y, groups if size > 1 else None)


SURVIVAL = {"C": "concordance_index"} | {
    name: make_horizon_scorer(metric, 0.5)
    for name, metric in {"AUC": "roc_auc", "Brier": "brier", "O/E": "observed_over_expected"}.items()
}
LINE = {
    "Pearson": "pearson",
    "Spearman": "spearman",
    "slope": "calibration_slope",
    "intercept": "calibration_intercept",
}
TARGETS = {
    "survival, 20% censored": (partial(times, follow_up=6), Exponential, SURVIVAL),
    "survival, 65% censored": (partial(times, follow_up=0.45), Exponential, SURVIVAL),
    "survival, groups of 4": (partial(times, follow_up=2, size=4), Exponential, SURVIVAL),
    "regression": (pop.linear, Linear, LINE),
    "regression, t(3) noise": (partial(pop.linear, tail_df=3), Linear, LINE),
    "regression, groups of 4": (partial(pop.grouped_linear, size=4), Linear, LINE),
}


@cache
def models_and_truths(name, n, n_models):
    """Two fitted models that tie, and the true scores of the first of them, or of its procedure."""
    (draw, kind, scoring), rng, found = TARGETS[name], np.random.default_rng(0), []
    models = [kind().fit(*draw(rng, n)[:2]) for _ in range(n_models)]
    for i in range(200):
        fresh = ev.evaluate_fitted(models[i % n_models], *draw(rng, 2000)[:2], scoring=scoring)
        found.append([fresh.score(metric) for metric in scoring])
    twin = kind(1)
    vars(twin).update(vars(models[0]) | {"block": 1})
    return {"a": models[0], "b": twin}, dict(zip(scoring, np.mean(found, axis=0), strict=True))


def other_target(rng, name, cv, n=240):
    draw, kind, scoring = TARGETS[name]
    (models, truths), (X, y, groups, _) = models_and_truths(name, n, 1 if cv == "none" else 200), draw(rng, n)
    if cv == "none":
        comparison = ev.compare_evaluations(
            {key: ev.evaluate_fitted(one, X, y, groups=groups, scoring=scoring) for key, one in models.items()}
        )
    else:
        comparison = ev.compare_estimators(
            {"a": kind(0), "b": kind(1)}, X, y, groups=groups, scoring=scoring, cv=cv, **QUIET
        )
    found = {
        f"misses: {metric}": misses(comparison.evaluations["a"].interval(metric), truth)
        for metric, truth in truths.items()
    }
    directed = [metric for metric in scoring if metric not in ("O/E", "slope", "intercept")]
    return found | {
        f"false alarms: {metric}": comparison.retest(metric=metric).pairs[0].pvalue < 0.05 for metric in directed
    }


DESIGNS = {"test set": "none", "5 folds": 5, "5 x 5": None}
CELLS = {
    **{
        f"margin, test set of 300, {metric}": partial(margin_on_a_test_set, scoring=metric, n=300)
        for metric in ("accuracy", "uar", "roc_auc")
    },
    **{f"margin, {name}, n=200": partial(margin_on_folds, cv=DESIGNS[name]) for name in ("5 folds", "5 x 5")},
    "subgroups of 200 and 200, accuracy": partial(subgroups, sizes=[200, 200], scoring="accuracy"),
    "subgroups of 300, 60 and 40, AUC": partial(subgroups, sizes=[300, 60, 40], scoring="roc_auc"),
    "subgroups, 8 of 60, AUC": partial(subgroups, sizes=[60] * 8, scoring="roc_auc"),
    "subgroups of 400 and 100, 10% positives, F1": partial(subgroups, sizes=[400, 100], scoring="f1", positives=0.1),
    "subgroups that share subjects, AUC": partial(subgroups, sizes=[200, 200], scoring="roc_auc", rows_of_a_subject=4),
    "subgroups, 5 folds, AUC": partial(subgroups, sizes=[200, 100, 60], scoring="roc_auc", cv=5),
    "subgroups, 5 x 5, AUC": partial(subgroups, sizes=[200, 100, 60], scoring="roc_auc", cv=None),
    **{f"sites: {k}, tau {tau}, AUC": partial(sites, n_sites=k, tau=tau) for k in (3, 5, 10, 20) for tau in (0.1, 0.4)},
    "sites: 10, tau 0.4, accuracy": partial(sites, n_sites=10, tau=0.4, scoring="accuracy"),
    "sites: 20 small ones, tau 0.4, AUC": partial(sites, n_sites=20, tau=0.4, typical=30),
    "sites: 30 small ones, tau 0, accuracy": partial(sites, n_sites=30, tau=0, scoring="accuracy", typical=10),
    "sites: 30 of 30 rows, squared errors": sites_of_losses,
    **{f"sites: 20 on folds, {name}": partial(sites_on_folds, scoring=name) for name in ("r2", "average_precision")},
    "subgroups, 5 x 5, F1": partial(subgroups, sizes=[200, 100, 60], scoring="f1", cv=None),
    "subgroups, 5 folds, average precision": partial(
        subgroups, sizes=[200, 100, 60], scoring="average_precision", cv=5
    ),
    "subgroups, 5 seeds": subgroups_with_seeds,
    "size for a width, AUC, 10% positives": partial(planned_width, scoring="roc_auc", positives=0.1),
    "size for a width, accuracy": partial(planned_width, scoring="accuracy", positives=0.3),
    **{f"size for a power, {metric}": partial(planned_power, scoring=metric) for metric in ("accuracy", "roc_auc")},
    **{
        f"seeds: {a} against {b}, {name}": partial(seeds, counts=(a, b), spread=spread)
        for a, b in ((2, 2), (3, 3), (5, 5), (10, 10), (10, 2), (5, 1))
        for name, spread in {"steady": 0.02, "unsteady": 0.15}.items()
    },
    **{
        f"ranks of 8, {k} seeds, {name}": partial(ranks, step=step, n_seeds=k)
        for k in (1, 5)
        for name, step in {"all but equal": 1e-6, "apart": 0.06}.items()
    },
    **{
        f"{name}, {design}": partial(other_target, name=name, cv=cv)
        for name in TARGETS
        for design, cv in DESIGNS.items()
    },
}


def run_cell(name, n_runs, seed):
    rng, found = seeded(name, seed), defaultdict(list)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(n_runs):
            for outcome, value in CELLS[name](rng).items():
                found[outcome].append(value)
    return {name: found}


def lines_of(results):
    for name, found in results.items():
        for outcome, values in found.items():
            nominal = NOMINAL.get(outcome.partition(":")[0])
            misses = "yes" if nominal and is_too_often(values, nominal) else "no"
            yield {"cell": name, "outcome": outcome, "percent": rate(values), "misses": misses}
