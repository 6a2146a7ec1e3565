"""Explaining a column of text or photos, whose numbers mean nothing one by one."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from twisard.embedding.text.words import without_each_word
from twisard.explanation.known import KnownRows, members_of
from twisard.explanation.results import MediaReason
from twisard.explanation.similar import find_nearest
from twisard.explanation.usual import Usual
from twisard.model.clusters import squared_distances
from twisard.model.decision import Scores
from twisard.native.threads import spans
from twisard.table.media import TEXT, shown
from twisard.table.rows import ArrayRows
from twisard.table.schema import Schema

Rescore = Callable[[np.ndarray, str, Sequence[str]], np.ndarray]
"""The scores of a block's rows with other texts in one column."""

_EXAMPLES, _WORDS = 2, 3
_LEAST_EFFECT = 0.25
"""Of the strongest word's. A word with less is no more than the noise of leaving out any word."""
_DIMENSIONS = 16
"""About how many ways the vectors of a class vary in, which puts their distance on the scale of a column."""
_ROWS_AT_ONCE = 256
"""Each has a variant for every word."""


def media_reasons(
    known: KnownRows,
    schema: Schema,
    block: np.ndarray,
    items: Sequence[Any],
    name: str,
    scores: Scores,
    rescore: Rescore,
) -> Iterator[MediaReason]:
    """The reason for each row of a block, in the column ``name``."""
    index, empty = list(schema.vectorizers).index(name), np.isnan(block[:, schema.span(name).start])
    strangeness = _strangeness(known, schema, block, name, scores.nearest)
    nearest = find_nearest(known, schema, ArrayRows(block), _EXAMPLES)[1]
    for start, stop in spans(len(block), _ROWS_AT_ONCE):
        is_text = schema.fields[name] == TEXT
        texts = [item if is_text and isinstance(item, str) else "" for item in items[start:stop]]
        part = Scores(*(field[start:stop] for field in scores))
        for row, words in enumerate(_words(block[start:stop], texts, name, part, rescore), start):
            examples = known.examples(nearest[row], index)
            value = None if empty[row] else shown(items[row]) or ""
            usual, score = Usual(None, None, examples, 0.0), float(strangeness[row])
            yield MediaReason(name, value, usual, None, score, words, not scores.accepted[row])


def _strangeness(
    known: KnownRows, schema: Schema, block: np.ndarray, name: str, nearest: np.ndarray
) -> np.ndarray:
    """About the log-likelihood that a row loses for its vector's distance from its class's centres."""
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


def _words(
    block: np.ndarray, texts: list[str], name: str, scores: Scores, rescore: Rescore
) -> Iterator[tuple[str, ...]]:
    """For each row, the words without which it would come nearest to the other verdict."""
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
