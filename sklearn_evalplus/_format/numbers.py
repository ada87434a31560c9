"""Numbers and lists as a reader wants them."""

import math
from collections.abc import Iterable


def format_estimate(estimate: float, low: float = math.nan, high: float = math.nan, signed: bool = False) -> str:
    if math.isnan(estimate):
        return "undefined"
    point, first, last = format_alike(estimate, low, high, signed)
    return point if math.isnan(low) else f"{point} [{first}, {last}]"


def format_alike(estimate: float, low: float, high: float, signed: bool = False) -> list[str]:
    """Return an estimate and its bounds to three decimals, or to as many as their size and width call for."""
    size = max((abs(value) for value in (estimate, low, high) if math.isfinite(value)), default=0.0)
    decimals = max(0, 3 - max(0, math.floor(math.log10(size)))) if size else 3
    finest = high - low if high > low else size
    if 0 < finest < math.inf:
        decimals = max(decimals, 1 - math.floor(math.log10(finest)))
    style = ("+" if signed else "") + (".3g" if decimals > 6 or size >= 1e7 else f".{decimals}f")
    return [format(value + 0.0, style) for value in (estimate, low, high)]


def format_pvalue(pvalue: float) -> str:
    if math.isnan(pvalue):
        return "undefined"
    return "<0.001" if pvalue < 0.001 else f"{pvalue:.3f}"


def format_level(confidence_level: float) -> str:
    return f"{100 * confidence_level:g}%"


def join_words(words: Iterable[object], most: int = 8) -> str:
    texts = [str(word) for word in words]
    if len(texts) > most:
        texts[most - 1 :] = [f"{len(texts) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def p_equals(pvalue: float) -> str:
    return "p < 0.001" if pvalue < 0.001 else f"p = {format_pvalue(pvalue)}"
