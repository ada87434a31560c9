"""Fit an estimator so that every part of it that splits rows follows the run's rule.

A part with its own ``cv`` gets a list of splits for the length of its fit, histogram boosting gets validation rows, and
a part that takes ``groups`` gets them. scikit-learn has no way to hand those to a part inside another estimator. So
such a part is given a subclass, which survives cloning, and whose ``fit`` turns it back and then applies the rule.
"""

import functools
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import sklearn
from sklearn import calibration, compose, ensemble, feature_selection, multiclass, multioutput, pipeline
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.preprocessing import TargetEncoder
from sklearn.utils.metadata_routing import get_routing_for_object

from ..._data.arrays import Array, n_rows, take_rows
from ..._estimators import fit_parameters, is_sampler, is_search, last_step, loaded, members_of, stops_early
from ..._splitters._draw import IS_A_PARTITION, SplitRule, check_inner_cv
from ..._validation import fixed_seed, is_integer, is_number
from .stopping import HISTOGRAM_BOOSTERS, MOST_ROWS_WITHOUT_STOPPING, Sample, histogram_validation

_DEFAULT_FOLDS, _MOST_ORDERS = 5, 1000
_POSITIONS = "positions_of_the_rows"  # a fit parameter, which the estimators that hand theirs on cut with the rows
_CHAINS = (multioutput.ClassifierChain, multioutput.RegressorChain)
_CROSS_PREDICTING = (
    *_CHAINS,
    calibration.CalibratedClassifierCV,
    ensemble.StackingClassifier,
    ensemble.StackingRegressor,
    TargetEncoder,
)
# These fit what is inside them on all of their rows, in order.
_KEEPING_ROWS = (
    *_CHAINS,
    pipeline.Pipeline,
    pipeline.FeatureUnion,
    compose.ColumnTransformer,
    compose.TransformedTargetRegressor,
    ensemble.VotingClassifier,
    ensemble.VotingRegressor,
    feature_selection.RFE,
    feature_selection.SelectFromModel,
    multiclass.OneVsRestClassifier,
    multiclass.OutputCodeClassifier,
    multioutput.MultiOutputClassifier,
    multioutput.MultiOutputRegressor,
    FixedThresholdClassifier,
)


def _library_of(part: Any) -> str:
    return type(part).__module__.partition(".")[0]


def _is_routing() -> bool:
    return bool(sklearn.get_config()["enable_metadata_routing"])


def _requests_groups(part: Any) -> bool:
    asker, method = (part.cv, "split") if _has_folds(part) else (part, "fit")
    return bool(get_routing_for_object(asker).consumes(method, ["groups"]))


def _has_folds(part: Any) -> bool:
    """Return whether it splits by its ``cv``. An unknown estimator that also takes ``groups`` is left to use them."""
    cv = getattr(part, "__dict__", {}).get("cv", "none")
    if isinstance(cv, str) or (cv is None and isinstance(part, _CHAINS)):
        return False
    return "groups" not in fit_parameters(part) or is_search(part) or _library_of(part) in ("sklearn", "mlxtend")


def _stopping_switch(part: Any, n: float) -> str | None:
    """Return the setting that turns a learner's own early stopping off, if that would hold some of ``n`` rows out."""
    if isinstance(part, loaded("catboost.CatBoost") or ()):
        return "eval_fraction=None" if part.get_params().get("eval_fraction") else None
    settings = getattr(part, "__dict__", {})
    if not settings.get("validation_fraction"):
        return None
    if "early_stopping" not in settings:
        return None if settings.get("n_iter_no_change") is None else "n_iter_no_change=None"
    is_on = n > MOST_ROWS_WITHOUT_STOPPING if part.early_stopping == "auto" else part.early_stopping
    return "early_stopping=False" if is_on else None


def _is_handed_time(part: Any, rule: SplitRule) -> bool:
    """Return whether it is one of our estimators that split their rows themselves, and will need their periods."""
    return rule.is_in_time and hasattr(part, "_outer_rule")


def _splits(part: Any, rule: SplitRule) -> bool:
    if _is_handed_time(part, rule):
        return True
    return (_has_folds(part) or _stopping_switch(part, len(rule.rows)) is not None) and rule.joins_rows


def _takes_groups(part: Any, rule: SplitRule) -> bool:
    """Return whether it is to get ``groups``. Copies stand in for those only where they serve to split."""
    if "groups" not in fit_parameters(part) or _has_folds(part):
        return False
    if rule.data.groups is None:
        return (hasattr(part, "cv") or stops_early(part)) and rule.n_units < len(rule.rows)
    requests = getattr(getattr(get_routing_for_object(part), "fit", None), "requests", {}) if _is_routing() else {}
    return requests.get("groups") is not False


def needs_rule(part: Any, rule: SplitRule) -> bool:
    """Return whether the estimator, or one inside it, splits these rows or takes their groups."""
    return _splits(part, rule) or _takes_groups(part, rule) or any(needs_rule(one, rule) for one in members_of(part))


def may_need_rule(part: Any) -> bool:
    """Return whether ``needs_rule`` holds for any rows."""
    is_own = _has_folds(part) or _stopping_switch(part, np.inf) or "groups" in fit_parameters(part)
    return bool(is_own) or any(map(may_need_rule, members_of(part)))


def _hands_parameters_on(model: Any) -> bool:
    return not _is_routing() and (is_search(model) or isinstance(model, calibration.CalibratedClassifierCV))


def _followed_members(model: Any) -> list[Any]:
    """Return the estimators directly inside a model, of which it is known which rows they get."""
    members = members_of(model)
    if isinstance(model, pipeline.Pipeline):  # a sampler makes other rows
        return members[: next((i + 1 for i, step in enumerate(members) if is_sampler(step)), None)]
    fits_on_its_folds = _has_folds(model) and _library_of(model) == "sklearn" and not hasattr(model, "min_resources")
    is_known = isinstance(model, (*_KEEPING_ROWS, *filter(None, [loaded("sksurv.meta.Stacking")])))
    return members if is_known or fits_on_its_folds or _hands_parameters_on(model) else []


def _folds_for(part: Any, rule: SplitRule) -> list[tuple[Array, Array]]:
    if is_number(part.cv) and not is_integer(part.cv):
        return [rule.holdout(part.cv, seed=0)]
    return rule.folds(_DEFAULT_FOLDS if part.cv is None else part.cv, shuffle=isinstance(part, TargetEncoder))


def fit_by_rule(model: Any, method: str, X: Any, y: Any, params: Mapping[str, Any], rule: SplitRule | None) -> Any:
    """Call a fitting method of a model that nobody else holds. Afterwards it has the user's settings and classes."""
    if rule is None or not needs_rule(model, rule):
        return getattr(model, method)(X, y, **params)
    params, everything = dict(params), np.arange(len(rule.rows))
    if rule.data.target.periods is not None and _library_of(model) == "sklearn_evalplus" and is_search(model):
        params["time"] = rule.data.target.periods[rule.rows]
    if _takes_groups(model, rule):
        params.setdefault("groups", rule.units if rule.data.groups is None else rule.data.groups[rule.rows])
    elif isinstance(model, HISTOGRAM_BOOSTERS) and params.get("X_val") is None:
        return _fit_histograms(model, X, y, params, rule)
    members = [one for one in _followed_members(model) if needs_rule(one, rule)]
    members = [model.estimator] if members and is_search(model) else members  # those of its grid end up inside that
    by_pattern: dict[bytes, Array] = {}

    def rule_for(X: Any, y: Any, params: dict[str, Any]) -> SplitRule:
        if _POSITIONS in params:
            return rule.take(params.pop(_POSITIONS))
        return rule if n_rows(X) == len(everything) else rule.take(by_pattern[_pattern(y, n_rows(X))])

    with ExitStack() as undo:
        if _is_handed_time(model, rule):
            undo.callback(delattr, model, "_outer_rule")
            model._outer_rule = rule
        if members and isinstance(model, pipeline.Pipeline):  # a cached step would not know the rule it was fitted by
            undo.callback(setattr, model, "memory", model.memory)
            model.memory = None
        if members and _hands_parameters_on(model):
            params[_POSITIONS] = everything
        if _has_folds(model) and (rule.joins_rows or members):
            folds = _folds_for(model, rule)
            if members and _POSITIONS not in params:
                folds = [(_told_apart(train, y, by_pattern), test) for train, test in folds]
            undo.callback(setattr, model, "cv", model.cv)
            model.cv = folds
            others = (one for one in members_of(model) if one not in members)
            if "groups" in params and _is_routing() and not any(map(_requests_groups, others)):
                del params["groups"]  # nothing is left to ask for them
        for member in dict.fromkeys(members):
            undo.callback(setattr, member, "__class__", type(member))
            member.__class__ = _subclass_by_rule(member, rule_for)
        return getattr(model, method)(X, y, **params)


def _pattern(y: Any, n: int) -> bytes:
    """Return the order of the targets, which stays the same when a meta-estimator encodes them."""
    columns = np.zeros((1, n)) if y is None else np.asarray(y).reshape(n, -1).T
    return np.array([np.unique(column, return_inverse=True)[1] for column in columns]).tobytes()


def _told_apart(train: Array, y: Any, by_pattern: dict[bytes, Array]) -> Array:
    """Return a training set, reordered if need be, so that a fit can tell from its targets which rows it has got."""
    for seed in range(_MOST_ORDERS):
        pattern = _pattern(None if y is None else take_rows(y, train), len(train))
        if by_pattern.setdefault(pattern, train) is train:
            return train
        train = np.random.default_rng(seed).permutation(train)
    raise ValueError("A step with its own folds lies inside another, whose folds its targets cannot tell apart.")


def _subclass_by_rule(part: Any, rule_for: Callable[[Any, Any, dict[str, Any]], SplitRule]) -> type:
    kind = type(part)

    def by_rule(method: str) -> Any:
        @functools.wraps(getattr(kind, method))
        def fit(self: Any, X: Any, y: Any = None, **params: Any) -> Any:
            self.__class__, rule = kind, rule_for(X, y, params)
            return fit_by_rule(self, method, X, y, params, rule)

        return fit

    methods = {name: by_rule(name) for name in ("fit", "fit_transform", "fit_resample") if hasattr(part, name)}
    return type(kind.__name__, (kind,), {**methods, "__module__": kind.__module__})


def _fit_histograms(model: Any, X: Any, y: Any, params: dict[str, Any], rule: SplitRule) -> Any:
    weights = params.pop("sample_weight", None)
    train, validation = (
        Sample(take_rows(X, rows), take_rows(y, rows), None if weights is None else np.asarray(weights)[rows])
        for rows in rule.holdout(model.validation_fraction, fixed_seed(model.random_state))
    )
    setting, model.early_stopping = model.early_stopping, True  # "auto" would go by the rows that are left
    model.fit(train.X, train.y, **train.weights, **params | histogram_validation(model, train, validation))
    # It keeps the iterations after its best one, which memorise groups, and has no public way to drop them.
    del model._predictors[int(np.argmax(model.validation_score_[1:])) + 1 :]
    return model.set_params(early_stopping=setting)


def check_rule(part: Any, rule: SplitRule, outside: Any = None, is_handed_groups: bool = False) -> None:
    """Refuse an estimator with a part that could not follow the rule.

    ``outside`` is an estimator around this one that hides which rows it gets. With ``is_handed_groups``, that one has
    the groups and can pass them on.
    """
    name, has_folds = type(part).__name__, _has_folds(part) and rule.joins_rows
    n, target = len(rule.rows), rule.data.target
    if isinstance(outside, pipeline.Pipeline) and target.n_classes:  # a sampler may fill every class up
        n = target.n_classes * target.class_counts(rule.rows).max()
    switch = _stopping_switch(part, n) if rule.joins_rows else None
    together = "copies of a row" if rule.data.groups is None else "the rows of a group"
    if rule.is_in_time:
        together = "the rows of one time"
        _check_in_time(part, rule, outside)
    if switch and (outside is not None or not isinstance(part, HISTOGRAM_BOOSTERS)):
        can_wrap = outside is None and switch != "n_iter_no_change=None"
        remedy = "leave out any validation_fraction, and wrap it in EarlyStopping"
        if not can_wrap:
            remedy = "and tune its number of iterations, or put EarlyStopping around a pipeline that ends in a booster"
        raise ValueError(
            f"The early stopping of {name} would put {together} on both sides of its validation split. Set {switch}, "
            f"{remedy}."
        )
    uses_groups = _takes_groups(part, rule) or (has_folds and _requests_groups(part))
    is_served = uses_groups and is_handed_groups and (_requests_groups(part) or not _is_routing())
    if outside is not None and (has_folds or _takes_groups(part, rule)) and not is_served:
        place = "after a sampler" if isinstance(outside, pipeline.Pipeline) else f"inside {type(outside).__name__}"
        raise ValueError(
            f"{name} {'splits its rows' if has_folds else 'takes groups'}, but {place} it cannot know which rows are "
            f"{together}. Move it out of there, or use an estimator that needs neither and tune that by param_grid."
        )
    if has_folds or (_is_handed_time(part, rule) and hasattr(part, "cv")):
        _check_folds(part, rule, together)
    is_handed_groups |= _takes_groups(part, rule) and rule.data.groups is not None
    followed = members_of(part) if _library_of(part) == "sklearn_evalplus" else _followed_members(part)
    for member in members_of(part):
        if stops_early(part):  # it stops its learner itself
            member = pipeline.Pipeline(member.steps[:-1]) if member is not last_step(member) else None
            check_rule(member, rule, outside, is_handed_groups)
        else:
            hiding = outside if outside is not None or any(member is one for one in followed) else part
            has_samplers = isinstance(hiding, pipeline.Pipeline)
            check_rule(member, rule, hiding, is_handed_groups and not has_samplers)


def _check_in_time(part: Any, rule: SplitRule, outside: Any) -> None:
    """Refuse a part that needs a prediction for every row from its own folds, or whose splits cannot be set."""
    is_ours = hasattr(part, "_outer_rule")
    predicts_every_row = isinstance(part, _CROSS_PREDICTING) and _has_folds(part) and getattr(part, "ensemble", 0) == 0
    is_beyond_reach = "groups" in fit_parameters(part) and hasattr(part, "cv") and not _has_folds(part) and not is_ours
    if predicts_every_row or is_beyond_reach or (is_ours and outside is not None):
        raise ValueError(
            f"The rows are in time order, but the splits inside {type(part).__name__} cannot be made to look only "
            "forward. Use a step without them, such as a vote for a stack, OrdinalEncoder for TargetEncoder, or "
            "calibration= for a calibrator; and put EarlyStopping around the whole pipeline."
            + IS_A_PARTITION
            * (rule.data.target.period_names is None)
        )


def _check_folds(part: Any, rule: SplitRule, together: str) -> None:
    name = type(part).__name__
    is_old = tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9)
    if (isinstance(part, TargetEncoder) and is_old) or is_sampler(part):
        remedy = "Use another sampler." if is_sampler(part) else "Upgrade to scikit-learn 1.9, or use another encoder."
        raise ValueError(f"{name} would put {together} on both sides of its own folds, and takes no others. {remedy}")
    for setting in ("store_cv_results", "alpha_per_target"):
        if getattr(part, setting, False):
            raise ValueError(f"With {setting}, {name} leaves out single rows, which parts {together}. Leave it out.")
    try:
        check_inner_cv(None if is_number(part.cv) else part.cv)
        _folds_for(part, rule)
    except ValueError as error:
        raise ValueError(f"The cv of {name} cannot serve: {error.__cause__ or error}") from error
