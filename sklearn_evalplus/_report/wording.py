"""The lines and tables of a printed summary."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._data.arrays import group_by
from .._data.names import as_text, shown_name
from .._data.targets import SURVIVAL
from .._inference.intervals import estimate_interval
from .._inference.pairs import PairResult
from .._io.archive import describe
from .._scoring.metric import Metric
from .._scoring.predictions import Note, Predictions
from .._scoring.scores import Scores
from .._splitters._design import Design
from ..stats._types import CORRECTIONS, Interval
from .format import TextTable, format_estimate, format_level, format_pvalue, join_words

_LONGEST_ARGUMENTS = 40
IN_TIME = "these forecasts over the tested periods, not a future that may drift"


def scheme(design: Design, unit: str = "rows") -> str:
    repeats = f" x {design.n_repeats} repeats" if design.n_repeats > 1 and not design.seeds else ""
    return {
        "holdout": f"{design.n_test:.0f} test {unit}",
        "kfold": f"{design.n_folds} folds{repeats}",
        "leave_one_out": "leave-one-out",
        "time_series": f"{design.n_splits} time-ordered splits",
        "subsampling": f"{design.n_splits} subsampling splits",
        "bootstrap": f"{design.n_splits} bootstrap splits",
    }[design.kind]


def tested_parts(design: Design) -> str:
    return "one test part" if (n := design.with_seeds(()).n_splits) == 1 else f"{n} test parts"


def leaves_rows_unused(predictions: Predictions) -> bool:
    """Return whether the models had fewer training rows than a reader would infer, as on a learning curve."""
    design = predictions.design
    if predictions.log is None or predictions.subgroup is not None or design.kind in ("time_series", "bootstrap"):
        return False
    return round(design.n_train + design.n_test) < len(predictions.target.y) and all(predictions.target.is_labelled)


def _data_facts(predictions: Predictions) -> list[str]:
    target, rows = predictions.target, predictions.described_rows
    facts = [f"{len(rows)} {predictions.row_word}"]
    if target.groups is not None:
        facts.append(f"{len(np.unique(target.groups[rows]))} {predictions.group_word}")
    if not target.is_labelled.all():
        facts.append(f"{(~target.is_labelled).sum()} more unlabelled")
    if target.kind == SURVIVAL:
        facts.append(f"{target.y['event'][rows].sum()} events")
    if target.y.ndim > 1:
        facts.append(f"{len(target.columns)} {'labels' if target.is_classification else 'outputs'}")
    if target.n_classes:
        counts = target.class_counts(rows)
        shown, kind = (counts.argmin(), "") if target.positive is None else (target.positive, "the positive ")
        share = f"{counts[shown] / counts.sum():.1%} in {kind}class {target.classes[shown]}"
        facts.append(share if target.n_classes == 2 else f"{target.n_classes} classes (rarest: {share})")
    return [*facts, f"tested {tested_span(predictions)}"] if predictions.design.is_ordered else facts


def tested_span(predictions: Predictions) -> str:
    """Return the first and the last tested period in words, with the number of periods and any gap."""
    rows, target = predictions.test_rows(predictions.sample_weight), predictions.target
    assert rows.periods is not None
    periods, names = rows.periods[rows.distinct], target.period_names
    ends = [periods.min(), periods.max()]
    first, last = ends if names is None else map(as_text, names[ends])
    text = f"from {'row ' * (names is None)}{first} to {last}"
    details = [f"{len(np.unique(periods))} periods"] * (names is not None) + [f"gap {target.gap}"] * (target.gap > 0)
    return f"{text} ({', '.join(details)})" if details else text


def windows_won(scores: Mapping[str, Scores]) -> Iterator[str]:
    """Yield a line on how often each estimator was the best, if there are several windows in time."""
    if all(one.rows.design.kind == "time_series" and not one.rows.n_seeds for one in scores.values()):
        table = np.array([one.by_part for one in scores.values()])
        is_best = table == table.max(axis=0)
        wins = (is_best & (is_best.sum(axis=0) == 1)).sum(axis=1)
        counts = [f"{name} {count}" for name, count in zip(scores, wins, strict=True) if count]
        yield f"Windows won, of {table.shape[1]}: {', '.join(counts) or 'none outright'}."


def headline(all_predictions: Sequence[Predictions]) -> str:
    predictions, is_tuned = leading(all_predictions), any(one.tuning for one in all_predictions)
    design = predictions.design
    words = ["Nested CV" if is_tuned else "Cross-validation", scheme(design, predictions.row_word)]
    if design.kind == "holdout":
        words = ["Holdout", words[1]] if predictions.log else ["One test set"]
    if predictions.subgroup is not None:  # its design describes only the parts that hold some of its rows
        words = [f"Subgroup {predictions.subgroup}", f"in {tested_parts(design)}"]
    counts = sorted({len(one.design.seeds) or 1 for one in all_predictions})
    grouped = "copies kept together" if predictions.target.groups_are_copies else "grouped"
    traits = {
        f"{counts[0]}{f' to {counts[-1]}' * (len(counts) > 1)} seeds": counts[-1] > 1,
        "stratified": design.is_stratified and predictions.log is not None,
        grouped: predictions.target.groups is not None,
        "weighted": predictions.sample_weight is not None,
        f"each group by its {predictions.combined_by}": predictions.combined_by,
        f"trained on {design.n_train:.0f} {predictions.row_word}": leaves_rows_unused(predictions),
    }
    return f"{', '.join([*words, *filter(traits.get, traits)])}: {', '.join(_data_facts(predictions))}"


def leading(all_predictions: Sequence[Predictions]) -> Predictions:
    """Return the predictions that know most about their shared splits: those of a run of ours, if there are any."""
    return max(all_predictions, key=lambda one: one.log is not None)


def with_tuning(subject: str, all_predictions: Sequence[Predictions]) -> str:
    return f"{subject}, tuning included" if any(predictions.is_tuned for predictions in all_predictions) else subject


def about_intervals(all_predictions: Sequence[Predictions]) -> str:
    """Return the sentence on whose score an interval bounds."""
    design, which = all_predictions[0].design, "each" if len(all_predictions) > 1 else "the"
    if any(one.design.seeds for one in all_predictions):
        single = "" if all(one.design.seeds for one in all_predictions) else ", or for its only run"
        return f"Intervals are for {which} recipe, over training seeds{single}."
    if design.is_ordered:
        return f"Intervals are for {IN_TIME}."
    subject = with_tuning(f"{which} procedure", all_predictions)
    if design.kind == "holdout":
        subject = f"{which.replace('the', 'this')} fitted model"
    return f"Intervals are for {subject}: its true score on new data of this kind."


def with_direction(title: str, sign: int) -> str:
    return f"{title} (lower is better)" if sign < 0 else title


def directed_title(metric: Metric) -> str:
    if metric.traits.ideal is not None:
        return f"{metric.title} ({metric.traits.ideal:g} is ideal)"
    return with_direction(metric.title, metric.sign)


def score_cell(scores: Scores, level: float) -> str:
    return interval_cell(estimate_interval(scores, level)[0], scores.metric.sign)


def interval_cell(interval: Interval, sign: int) -> str:
    return format_estimate(*unsigned(interval, sign))


def unsigned(interval: Interval, sign: int) -> tuple[float, float, float]:
    """Return the estimate and its bounds as a reader knows the metric: a loss is stored negated."""
    low, high = sorted([sign * interval.low, sign * interval.high])
    return sign * interval.estimate, low, high


def pooling_lines(scores_by_name: Mapping[Any, Sequence[Scores]]) -> Iterator[str]:
    """Yield a line for each metric that is not scikit-learn's mean over the splits, with that mean."""
    named = [(name, one) for name, own in scores_by_name.items() for one in own]
    unusual = [(name, one) for name, one in named if not (one.aggregation.is_mean or math.isnan(one.estimate))]
    for alike in group_by(unusual, lambda entry: (entry[1].metric.title, entry[1].aggregation.words)):
        first = min((one for _, one in alike), key=lambda one: (one.aggregation.reason or "").startswith("another"))
        means = [
            format_estimate(one.metric.sign * one.by_part.mean())
            + f" for {shown_name(name)}" * (len(scores_by_name) > 1)
            for name, one in alike
        ]
        if first.predictions.subgroup is None:
            yield (
                f"{first.metric.title} is {first.aggregation.words}, because {first.aggregation.reason}. "
                f"The plain mean is {join_words(means)}."
            )


def describe_params(params: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={describe_value(value)}" for name, value in params.items()) or "the defaults"


def describe_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    text = value if isinstance(value, str) else describe(value)
    if not (call := re.fullmatch(r"([A-Z]\w*)\((.*)\)( #\d+)?", text)):
        return text
    # An estimator, whose repr may run to many lines.
    kind, arguments, number = call.groups(default="")
    if inner := re.findall(r"\b([A-Z]\w*)\(", arguments):
        return f"{kind} of {join_words(inner)}{number}"
    return f"{kind} with {arguments}{number}" if 0 < len(arguments) <= _LONGEST_ARGUMENTS else kind + number


def gathered_notes(notes_by_name: Mapping[Any, Sequence[Note]]) -> tuple[Note, ...]:
    """Return each note of several results once, with the names of those that it concerns, unless it concerns all.

    Notes that differ only in their numbers become one, which gives those of the first.
    """
    named = [(shown_name(name), note) for name, notes in notes_by_name.items() for note in notes]
    gathered = []
    for alike in group_by(named, lambda one: (one[1].code, re.sub(r"[-+]?\d[\d.,e]*", "", one[1].message))):
        first = alike[0][1]
        same = [name for name, note in alike if note == first]
        others = dict.fromkeys(name for name, note in alike if note != first)
        if others.keys() & set(same):  # one result has several, which are then about different things
            for copies in group_by(alike, lambda one: one[1]):
                gathered.append(_for_names(copies[0][1], [name for name, _ in copies], len(notes_by_name)))
        else:
            rest = f" Likewise for {join_words(others, 30)}." if others else ""
            gathered.append(_for_names(Note(first.code, first.message + rest), same, len(notes_by_name)))
    return tuple(gathered)


def _for_names(note: Note, names: Sequence[str], n_results: int) -> Note:
    return note if len(names) == n_results else Note(note.code, f"{join_words(names)}: {note.message}")


def score_columns(scores: Sequence[Scores], level: float) -> dict[str, float]:
    columns: dict[str, float] = {}
    for one in scores:
        name, found = one.metric.name, estimate_interval(one, level)[0]
        columns |= {name: found.estimate, f"{name}_low": found.low, f"{name}_high": found.high}
    return columns


def score_row(scores: Sequence[Scores], sizes: Mapping[str, float]) -> dict[str, Any]:
    return {f"n_{counted}": size for counted, size in sizes.items()} | score_columns(scores, 0.95)


def adjustment(correction: str | None, n_pairs: int) -> str:
    if n_pairs == 1:
        return ""
    return f", {CORRECTIONS[correction]}-adjusted" if correction else ", not adjusted"


def has_adjusted_bounds(pairs: Sequence[PairResult]) -> bool:
    """Return whether the pairs have adjusted intervals. Release 0.1.0 stored none."""
    return not all(np.isnan(pair.adjusted_low) for pair in pairs)


def shown_bounds(pair: PairResult) -> tuple[float, float]:
    return (pair.low, pair.high) if np.isnan(pair.adjusted_low) else (pair.adjusted_low, pair.adjusted_high)


def oriented(pair: PairResult, sign: int, keep_order: bool) -> tuple[str, float, float, float]:
    """Return the label, difference and bounds of the unsigned metric, with the better estimator first."""
    if pair.difference < 0 and not keep_order:
        pair = pair._turned(math.nan)
    low, high = sorted(sign * bound for bound in shown_bounds(pair))
    return f"{pair.a} - {pair.b}", sign * pair.difference, low, high


def pair_table(title: str, pairs: Sequence[PairResult], sign: int, level: float, keep_order: bool) -> TextTable:
    has_interval = not all(np.isnan(pair.low) for pair in pairs)
    rows = []
    for pair in pairs:
        label, difference, low, high = oriented(pair, sign, keep_order)
        rows.append([label, format_estimate(difference, low, high, signed=True), format_pvalue(pair.adjusted_pvalue)])
    return TextTable([title, f"difference [{format_level(level)} CI]" if has_interval else "difference", "p"], rows)


def disagreement(pairs: Sequence[PairResult], level: float) -> str:
    """Return a sentence on why an interval and the p-value beside it disagree, or "" if none do."""
    if len(pairs) > 1 and not has_adjusted_bounds(pairs) and not all(np.isnan(pair.low) for pair in pairs):
        return "Its intervals are not adjusted, so one may exclude 0 where the adjusted p-value is not significant."
    for pair in pairs:
        low, high = shown_bounds(pair)
        if not np.isnan(low) and (low > 0 or high < 0) != (pair.adjusted_pvalue < 1 - level):
            return "The test is exact and its intervals are approximate, so near the limit they disagree: go by p."
    return ""


def wins_in(pairs: Sequence[PairResult], level: float, leads: Sequence[float]) -> list[tuple[str, str]]:
    """Return the winner and the loser of each significant pair. ``leads`` are positive where the first is favoured."""
    significant = ((pair, lead) for pair, lead in zip(pairs, leads, strict=True) if pair.adjusted_pvalue < 1 - level)
    return [(pair.a, pair.b) if lead > 0 else (pair.b, pair.a) for pair, lead in significant if lead]


def verdict(pairs: Sequence[PairResult], level: float, leads: Sequence[float]) -> str:
    """Return the sentence on who is better."""
    beaten: dict[str, list[str]] = {}
    for winner, loser in wins_in(pairs, level, leads):
        beaten.setdefault(winner, []).append(loser)
    if all(np.isnan(pair.adjusted_pvalue) for pair in pairs):
        return "No test was possible."
    if not beaten:
        return "No difference detected. This does not show that they are equivalent."
    wins = "; ".join(f"{winner} is better than {join_words(losers)}" for winner, losers in beaten.items())
    rest = " No other difference detected, which does not show equivalence."
    return f"At p < {1 - level:.3g}: {wins}.{rest if sum(map(len, beaten.values())) < len(pairs) else ''}"


def sizes_of(scores: Sequence[Scores]) -> dict[str, int]:
    """Return the numbers of tested rows that count, and of groups and events if there are any."""
    predictions, target, rows = scores[0].predictions, scores[0].predictions.target, scores[0].rows.distinct
    sizes = {predictions.row_word: len(rows)}
    if target.groups is not None:
        sizes[predictions.group_word] = len(np.unique(target.groups[rows]))
    if predictions.unit_word == "periods":
        sizes["periods"] = scores[0].rows.count_units()
    if target.kind == SURVIVAL:
        sizes["events"] = int(target.y["event"][rows].sum())
    elif target.n_classes == 2:
        sizes["events"] = int((target.codes[rows] == positive_class(scores)).sum())
    return sizes


def positive_class(scores: Sequence[Scores]) -> int:
    """Return the position of the class that the run, a metric or the threshold takes as positive, or else 1."""
    named = (scores[0].predictions.target.positive, *(one.metric.positive for one in scores))
    return next((one for one in named if one is not None), scores[0].predictions.threshold_class)


def events_in_words(scores: Sequence[Scores]) -> str:
    target = scores[0].predictions.target
    return f"Events are rows of class {target.classes[positive_class(scores)]}." if target.n_classes == 2 else ""


def sources_of_doubt(shares: Sequence[float], unit: str) -> str:
    """Return the sentence on what to get more of, from the seeds' share of one or more variances."""
    shares = [share for share in shares if not math.isnan(share)]
    if not shares:
        return ""
    share = float(np.median(shares))
    what = "the variance" if len(shares) == 1 else "a typical difference's variance"
    advice = "more seeds" if share >= 0.5 else f"more {unit}"
    return f"The seeds give {share:.0%} of {what}, and the {unit} {1 - share:.0%}, so {advice} would help most."
