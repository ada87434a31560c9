"""Each text is tokenised and counted once for the whole run.

Only those counts are shared. The vocabulary, its limits and the IDF come from each training set alone.
"""

import threading
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer

from ...._data.arrays import Array
from ...._validation import is_integer
from ._interface import INVALID, Declined, Fitted, Shortcut, Work

_ANALYSIS = (
    "analyzer decode_error encoding lowercase ngram_range preprocessor stop_words strip_accents token_pattern tokenizer"
)
_WEIGHTING = ("norm", "smooth_idf", "sublinear_tf", "use_idf")
_growing = threading.Lock()  # a corpus cannot hold its own lock, since it is pickled


class Vectorizers(Shortcut):
    """Serves the count and TF-IDF vectorizers."""

    name = "token counts"
    classes = (CountVectorizer, TfidfVectorizer)
    varied = ("binary", "dtype", "max_df", "max_features", "min_df", *_WEIGHTING)
    known = f"{_ANALYSIS} input vocabulary"
    serves_last_step, serves_transformer = False, True
    fewest_members = 1
    alters_every_fit = True

    def conditions(self, estimator: Any) -> dict[str, Any]:
        is_plain = estimator.input == "content" and estimator.vocabulary is None
        return {"it reads files, or has a fixed vocabulary": is_plain, INVALID: is_plain and _is_valid(estimator)}

    def prepare(self, estimator: Any, X: Any, memory: dict[Any, Any]) -> None:
        _corpus_for(estimator, memory).count(X, estimator)

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        counts = TrainingCounts(members[0], work.inputs.train(), work.memory)
        for position, member in enumerate(members):
            vectorizer, output = counts.fit_transform(member)
            yield Fitted(position, partial(work.respond, vectorizer), member, output)


def _is_valid(vectorizer: Any) -> bool:
    try:
        clone(vectorizer).fit([])
    except Exception as error:  # valid parameters get as far as finding no words
        return str(error).startswith("empty vocabulary")
    return False


class _Corpus:
    """The term counts of every text seen so far, under one way of analysing."""

    def __init__(self) -> None:
        self._terms: dict[Any, int] = {}
        self._texts: dict[str | bytes, bytes] = {}  # (term, count) pairs in order of appearance
        self._alphabetical = np.empty(0, dtype=np.intp)

    def count(self, texts: Any, vectorizer: Any) -> tuple[Array, Array, Array]:
        """Return the terms, their counts and where each text starts, as in a CSR matrix."""
        if getattr(texts, "ndim", 1) != 1 or not all(isinstance(text, str | bytes) for text in texts):
            raise Declined("the input is not one column of texts")
        with _growing:
            new = [text for text in dict.fromkeys(texts) if text not in self._texts]
            analyze, terms = vectorizer.build_analyzer(), self._terms
            for text in new:
                found = Counter(analyze(text))
                numbers = [terms.setdefault(term, len(terms)) for term in found]
                self._texts[text] = np.array([numbers, list(found.values())], dtype=np.int32).T.tobytes()
            if len(self._alphabetical) < len(terms):
                self._alphabetical = np.argsort([terms[term] for term in sorted(terms)])
        rows = [self._texts[text] for text in texts]
        pairs = np.frombuffer(b"".join(rows), dtype=np.int32).reshape(-1, 2)
        return pairs[:, 0], pairs[:, 1], np.cumsum([0, *map(len, rows)]) // 8

    def sort(self, terms: Array) -> Array:
        """Return the order that puts these terms in alphabetical order."""
        return np.argsort(self._alphabetical[terms])


def _corpus_for(vectorizer: Any, memory: dict[Any, Any]) -> _Corpus:
    settings = [getattr(vectorizer, name) for name in _ANALYSIS.split()]
    key = tuple(frozenset(value) if isinstance(value, list | set) else value for value in settings)
    corpus: _Corpus = memory.setdefault(key, _Corpus())
    return corpus


def _matrix(counts: Array, columns: Array, starts: Array, n_columns: int, memory: dict[Any, Any]) -> Any:
    if "sparse class" not in memory:  # it depends on scikit-learn's version and settings
        memory["sparse class"] = type(CountVectorizer().fit_transform(["word"]))
    if len(counts) > np.iinfo(np.int32).max:
        raise Declined("there are too many tokens")
    parts = counts.copy(), columns.astype(np.int32), starts.astype(np.int32)
    matrix = memory["sparse class"](parts, shape=(len(starts) - 1, n_columns))
    matrix.sort_indices()
    return matrix


def _as_counted(matrix: Any, vectorizer: Any) -> Any:
    """Convert the values by hand, because ``astype`` would reorder each row's entries."""
    matrix.data = (np.ones_like(matrix.data) if vectorizer.binary else matrix.data).astype(vectorizer.dtype)
    return matrix


class TrainingCounts:
    """One training set's counts, with each row's entries in scikit-learn's order, so that sums round alike."""

    def __init__(self, vectorizer: Any, texts: Any, memory: dict[Any, Any]) -> None:
        self._corpus, self._memory = _corpus_for(vectorizer, memory), memory
        terms, counts, starts = self._corpus.count(texts, vectorizer)
        first = np.full(terms.max() + 1, len(terms))
        np.minimum.at(first, terms, np.arange(len(terms)))
        self._terms = terms[np.sort(first[first < len(terms)])]  # in order of appearance
        first[self._terms] = np.arange(len(self._terms))
        self._counts = _matrix(counts, first[terms], starts, len(self._terms), memory)

    def fit_transform(self, vectorizer: Any) -> tuple["_Vectorizer", Any]:
        X, terms = _as_counted(self._counts.copy(), vectorizer), self._terms
        if vectorizer.max_features is not None:
            X, terms = self._alphabetise(X, terms)
        kept = _kept_columns(X, vectorizer)
        X, terms = X[:, kept], terms[kept]
        if vectorizer.max_features is None:
            X, terms = self._alphabetise(X, terms)
        weighting = None
        if isinstance(vectorizer, TfidfVectorizer):
            weighting = TfidfTransformer(**{name: getattr(vectorizer, name) for name in _WEIGHTING}).fit(X)
            X = weighting.transform(X, copy=False)
        return _Vectorizer(vectorizer, self._corpus, terms, weighting, self._memory), X

    def _alphabetise(self, X: Any, terms: Array) -> tuple[Any, Array]:
        order = self._corpus.sort(terms)
        columns = np.argsort(order).astype(X.indices.dtype)
        return type(X)((X.data, columns[X.indices], X.indptr), shape=X.shape), terms[order]


def _kept_columns(X: Any, vectorizer: Any) -> Array:
    low, high = (df if is_integer(df) else df * X.shape[0] for df in (vectorizer.min_df, vectorizer.max_df))
    frequencies = np.bincount(X.indices, minlength=X.shape[1])
    kept = np.flatnonzero((frequencies >= low) & (frequencies <= high))
    if not len(kept):
        raise Declined("no term is left")
    if vectorizer.max_features is not None and len(kept) > vectorizer.max_features:
        totals = np.asarray(X.sum(axis=0)).ravel()
        kept = np.sort(kept[(-totals[kept]).argsort()[: vectorizer.max_features]])  # the same sort, so the same ties
    return kept


class _Vectorizer:
    """Takes the place of a fitted vectorizer."""

    def __init__(self, original: Any, corpus: _Corpus, terms: Array, weighting: Any, memory: dict[Any, Any]) -> None:
        self._original, self._corpus, self._weighting, self._memory = original, corpus, weighting, memory
        self._n_columns = len(terms)
        self._columns = np.full(terms.max() + 2, -1)  # the last entry stands for every later term
        self._columns[terms] = np.arange(len(terms))

    def transform(self, texts: Any) -> Any:
        terms, counts, starts = self._corpus.count(texts, self._original)
        columns = self._columns.take(terms, mode="clip")
        known = columns >= 0
        X = _matrix(counts[known], columns[known], np.append(0, known.cumsum())[starts], self._n_columns, self._memory)
        X = _as_counted(X, self._original)
        return X if self._weighting is None else self._weighting.transform(X, copy=False)
