"""From rows and their scores to explanations, for plain columns and for text and photos."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from twisard.embedding.words import without_each_word
from twisard.explanation.attribution import ColumnRanker
from twisard.explanation.known_rows import KnownRows, find_nearest, members_of
from twisard.explanation.results import AnyReason, Explanation, Explanations, MediaReason, Reason
from twisard.explanation.signals import SignalReader
from twisard.explanation.usual import Usual, to_value
from twisard.model.clusters import squared_distances
from twisard.model.decision import Scores
from twisard.native.threads import spans
from twisard.table.media import SIGNAL, TEXT, display_text
from twisard.table.rows import ArrayRows, Rows
from twisard.table.schema import Schema

Rescore = Callable[[np.ndarray, str, Sequence[str]], np.ndarray]
"""A function that scores a block's rows again, with other texts in the named column."""

_EXAMPLES, _WORDS = 2, 3
"""How many nearest examples, and how many words, a reason for a text or photo lists at most."""
_LEAST_EFFECT = 0.25
"""A word is listed only if its effect exceeds this share of the strongest word's. Less than that is noise."""
_DIMENSIONS = 16
"""The assumed degrees of freedom of a class's embeddings, which make their score comparable to a column's."""
_ROWS_AT_ONCE = 256
"""Texts are rescored in batches of this many. It is small because each has a variant for every word."""


def explain_rows(
    known: KnownRows,
    classes: list[Any],
    schema: Schema,
    rows: Rows,
    scores: Scores,
    count: int,
    rescore: Rescore,
) -> Explanations:
    """Explain each row by its ``count`` least familiar columns."""
    ranker, names = (
        ColumnRanker(known) if schema.plain else None,
        rows.category_names() | known.summaries.names,
    )

    @cache
    def usual(class_number: int, column: int) -> Usual:
        return known.usual(class_number, column, schema.fields[schema.plain[column]])

    def reason(class_number: int, values: np.ndarray, column: int, score: float, expected: float) -> Reason:
        name = schema.plain[column]
        shown, suited = (
            to_value(float(number), schema.fields[name], names) for number in (values[column], expected)
        )
        return Reason(name, shown, usual(class_number, column), suited, score)

    items, signals = rows.items(), (name for name, kind in schema.fields.items() if kind == SIGNAL)
    explanations, readers = Explanations(), {name: SignalReader(schema, name, known.rows) for name in signals}
    for start, stop in spans(len(rows), max(2**23 // len(schema.sources), 1)):
        block, part = rows.block(start, stop), Scores(*(field[start:stop] for field in scores))
        reasons: list[list[AnyReason]] = [[] for _ in block]
        if ranker is not None:
            ranked = ranker.rank(block, part.nearest, min(count, len(schema.plain)))
            for row, ranks in enumerate(zip(*(field.tolist() for field in ranked), strict=True)):
                reasons[row] += (
                    reason(int(part.nearest[row]), block[row], *rank) for rank in zip(*ranks, strict=True)
                )
        for name in schema.vectorizers:
            if name in readers:
                for own, more in zip(
                    reasons, readers[name].reasons(block, part.nearest, known, count), strict=True
                ):
                    own[:] = heapq.merge(own, more, key=lambda reason: -reason.score)
                continue
            if name not in items:
                continue
            found = _media_reasons(known, schema, block, items[name][start:stop], name, part, rescore)
            for own, extra in zip(reasons, found, strict=True):
                own.insert(
                    next((at for at, other in enumerate(own) if other.score < extra.score), len(own)), extra
                )
        explanations += (
            Explanation(classes[nearest], float(p_value), not accepted, tuple(own[:count]))
            for own, nearest, _, p_value, accepted, *_ in zip(reasons, *part, strict=True)
        )
    return explanations


def _media_reasons(
    known: KnownRows,
    schema: Schema,
    block: np.ndarray,
    items: Sequence[Any],
    name: str,
    scores: Scores,
    rescore: Rescore,
) -> Iterator[MediaReason]:
    """Yield the reason of each row of a block for the text or photo column ``name``."""
    index, empty = list(schema.vectorizers).index(name), np.isnan(block[:, schema.span(name).start])
    column_scores = _embedding_scores(known, schema, block, name, scores.nearest)
    nearest = find_nearest(known, schema, ArrayRows(block), _EXAMPLES)[1]
    for start, stop in spans(len(block), _ROWS_AT_ONCE):
        is_text, read = schema.fields[name] == TEXT, schema.vectorizers[name].part_read
        texts = [read(item) if is_text and isinstance(item, str) else "" for item in items[start:stop]]
        part = Scores(*(field[start:stop] for field in scores))
        for row, words in enumerate(_influential_words(block[start:stop], texts, name, part, rescore), start):
            examples = known.examples(nearest[row], index)
            value = None if empty[row] else display_text(items[row]) or ""
            usual, score = Usual(None, None, examples, 0.0), float(column_scores[row])
            yield MediaReason(name, value, usual, None, score, words, not scores.accepted[row])


def _embedding_scores(
    known: KnownRows, schema: Schema, block: np.ndarray, name: str, nearest: np.ndarray
) -> np.ndarray:
    """Estimate the log-likelihood that a row loses by its embedding's distance from its class's centres."""
    summaries, span = known.summaries, schema.span(name)
    n_categories = int(known.channels.categorical.sum())
    own = slice(span.start - n_categories, span.stop - n_categories)
    scaled, centres = known.scale(block)[:, own], summaries.centres[:, own].astype(np.float64)
    ratios = np.empty(len(block))
    for number in np.unique(nearest):
        members = centres[members_of(summaries.centre_classes, number)]
        ratios[nearest == number] = squared_distances(scaled[nearest == number], members).min(axis=1)
    ratios = np.maximum(ratios / (summaries.noise[own].sum() or centres.var(axis=0).sum() or 1), 1)
    return _DIMENSIONS / 2 * (ratios - 1 - np.log(ratios))


def _influential_words(
    block: np.ndarray, texts: list[str], name: str, scores: Scores, rescore: Rescore
) -> Iterator[tuple[str, ...]]:
    """Yield for each row the words whose removal moves its score furthest towards the opposite decision."""
    variants = [without_each_word(text) for text in texts]
    rows = np.repeat(np.arange(len(texts)), list(map(len, variants)))
    others = [variant.text for each in variants for variant in each]
    changes = rescore(block[rows], name, others) - scores.score[rows] if others else np.empty(0)
    changes *= np.where(scores.accepted[rows], -1, 1)
    for each, effects in zip(
        variants, np.split(changes, np.cumsum(list(map(len, variants)))[:-1]), strict=True
    ):
        order = np.argsort(-effects, kind="stable")[:_WORDS]
        yield tuple(each[at].word for at in order if effects[at] > _LEAST_EFFECT * effects.max(initial=0))
