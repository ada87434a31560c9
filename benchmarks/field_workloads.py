"""Set-ups as they are usually published, at sizes that take scikit-learn 6 to 20 CPU seconds.

``FIELD`` maps a name to a factory of a ``Workload``; only the factory imports xgboost, lightgbm, imblearn or pandas.
``splitting(name)`` gives the splitter and groups: ``NestedKFold(5)`` without groups, except for "loso".
"""

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_digits, make_classification, make_regression
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFE
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from workloads import Workload, cancer, logistic_grid

SUBJECTS, TRIALS = 10, 30


def digits():
    return load_digits(return_X_y=True)


def tabular(n=1000, p=20, seed=0, **more):
    return make_classification(n, p, n_informative=8, n_redundant=4, flip_y=0.08, random_state=seed, **more)


def wide(n=200, p=600, seed=0):
    """Correlated features from 40 factors of falling size, as in omics or imaging."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n, 40))
    X = factors / np.sqrt(np.arange(1, 41)) @ rng.normal(size=(40, p)) + rng.normal(size=(n, p))
    return X, (factors[:, [1, 4, 8, 15]].sum(axis=1) + rng.normal(size=n) > 0).astype(int)


def sparse_regression(seed=0):
    X, y = make_regression(200, 400, n_informative=15, noise=80, random_state=seed)
    return X + 0.5 * np.roll(X, 1, axis=1), y / y.std()


def spectra(n=240, p=700, seed=0):
    rng = np.random.default_rng(seed)
    peaks = np.exp(-0.5 * ((np.linspace(0, 1, p) - rng.random((15, 1))) / rng.uniform(0.02, 0.1, (15, 1))) ** 2)
    amounts = rng.random((n, 15))
    return amounts @ peaks + 0.02 * rng.normal(size=(n, p)), amounts[:, 0] + 0.03 * rng.normal(size=n)


def patients(n=1500, seed=0):
    import pandas as pd

    rng = np.random.default_rng(seed)
    numbers, codes = rng.normal(size=(n, 8)), rng.integers([2, 3, 4, 6, 10, 25], size=(n, 6))
    risk = numbers[:, :4] @ [1, -0.7, 0.5, 0.3] + sum(rng.normal(0, 0.5, 25)[c] for c in codes.T)
    frame = pd.DataFrame(numbers).add_prefix("x").join(pd.DataFrame(codes).add_prefix("c").map("level {}".format))
    return frame.mask(rng.random(frame.shape) < 0.05), (risk + rng.logistic(size=n) > 0.5).astype(int)


def trials(p=1000, seed=0):
    rng = np.random.default_rng(seed)
    y, subject = np.tile([0, 1], SUBJECTS * TRIALS // 2), np.repeat(np.arange(SUBJECTS), TRIALS)
    effects = 0.12 * rng.normal(size=p) + 0.12 * rng.normal(size=(SUBJECTS, p))
    return rng.normal(size=(len(y), p)) + 0.3 * rng.normal(size=(SUBJECTS, p))[subject] + y[:, None] * effects[
        subject
    ], y


def xgboost():
    from xgboost import XGBClassifier

    grid = {"n_estimators": [50, 100, 200], "max_depth": [3, 5, 7], "learning_rate": [0.1, 0.3]}
    return Workload(lambda: tabular(300, 12), XGBClassifier(n_jobs=1, random_state=0), grid, "roc_auc")


def lightgbm():
    from lightgbm import LGBMClassifier

    grid = {"n_estimators": [50, 100, 200], "num_leaves": [15, 31, 63]}
    return Workload(lambda: tabular(600), LGBMClassifier(n_jobs=1, random_state=0, verbose=-1), grid, "roc_auc")


def logistic_l2():
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return Workload(digits, model, logistic_grid(np.logspace(-4, 4, 13)), "accuracy")


def logistic_l1():
    model = make_pipeline(StandardScaler(), LogisticRegression(l1_ratio=1, solver="liblinear", random_state=0))
    return Workload(wide, model, logistic_grid(np.logspace(-2, 2, 20)), "roc_auc")


def logistic_enet():
    model = make_pipeline(StandardScaler(), LogisticRegression(solver="saga", max_iter=1000, random_state=0))
    grid = {**logistic_grid([0.01, 0.1, 1, 10]), "logisticregression__l1_ratio": [0.2, 0.8]}
    return Workload(cancer, model, grid, "roc_auc")


def lasso():
    grid = {"lasso__alpha": list(np.logspace(-3, 0, 40))}
    return Workload(sparse_regression, make_pipeline(StandardScaler(), Lasso(max_iter=5000)), grid, "r2")


def elastic_net():
    grid = {"elasticnet__alpha": list(np.logspace(-3, 0, 10)), "elasticnet__l1_ratio": [0.1, 0.5, 0.9]}
    return Workload(sparse_regression, make_pipeline(StandardScaler(), ElasticNet(max_iter=5000)), grid, "r2")


def pca_tall():
    """scikit-learn's own example. svd_solver="auto" is "covariance_eigh" here."""
    model = make_pipeline(StandardScaler(), PCA(), LogisticRegression(max_iter=1000))
    grid = {"pca__n_components": [5, 15, 30, 45, 60], **logistic_grid([0.01, 1, 100])}
    return Workload(digits, model, grid, "accuracy")


def pca_wide():
    """svd_solver="auto" is "randomized" here."""
    model = make_pipeline(StandardScaler(), PCA(random_state=0), SVC())
    return Workload(wide, model, {"pca__n_components": [5, 10, 20, 40, 80], "svc__C": [0.1, 1, 10]})


def pls():
    return Workload(spectra, PLSRegression(), {"n_components": list(range(1, 31))}, "neg_root_mean_squared_error")


def rfe():
    model = make_pipeline(StandardScaler(), RFE(SVC(kernel="linear")), SVC(kernel="linear"))
    return Workload(cancer, model, {"rfe__n_features_to_select": [3, 5, 10, 15, 20, 25]})


def tree_depth():
    grid = {"max_depth": [3, 5, 10, 15, 20, None], "min_samples_leaf": [1, 5, 10], "criterion": ["gini", "entropy"]}
    return Workload(tabular, DecisionTreeClassifier(random_state=0), grid)


def tree_ccp():
    grid = {"ccp_alpha": list(np.linspace(0, 0.02, 20))}
    return Workload(lambda: tabular(1500), DecisionTreeClassifier(random_state=0), grid)


def forest_depth():
    grid = {"max_depth": [5, 10, 20, None], "min_samples_leaf": [1, 4]}
    return Workload(cancer, RandomForestClassifier(40, random_state=0), grid, "roc_auc")


def smote():
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import make_pipeline as with_sampler

    model = with_sampler(StandardScaler(), SMOTE(random_state=0), SVC())
    grid = {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.001, 0.01, 0.1]}
    return Workload(lambda: tabular(700, weights=[0.9]), model, grid, "f1")


def columns():
    numeric = make_pipeline(SimpleImputer(), StandardScaler())
    nominal = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    prepare = ColumnTransformer(
        [("num", numeric, [f"x{i}" for i in range(8)]), ("cat", nominal, [f"c{i}" for i in range(6)])]
    )
    grid = {
        "columntransformer__num__simpleimputer__strategy": ["mean", "median"],
        **logistic_grid([0.01, 0.1, 1, 10, 100]),
    }
    return Workload(patients, make_pipeline(prepare, LogisticRegression(max_iter=1000)), grid, "roc_auc")


def loso():
    grid = {"svc__C": [1e-4, 1e-3, 0.01, 0.1, 1, 10]}
    return Workload(trials, make_pipeline(StandardScaler(), SVC(kernel="linear")), grid, "accuracy")


FIELD = {
    f.__name__: f
    for f in (
        xgboost,
        lightgbm,
        logistic_l2,
        logistic_l1,
        logistic_enet,
        lasso,
        elastic_net,
        pca_tall,
        pca_wide,
        pls,
        rfe,
        tree_depth,
        tree_ccp,
        forest_depth,
        smote,
        columns,
        loso,
    )
}


def splitting(name):
    from sklearn_evalplus import NestedKFold

    if name == "loso":
        return NestedKFold(SUBJECTS), np.repeat(np.arange(SUBJECTS), TRIALS)
    return NestedKFold(5), None
