"""Descriptions of discovered groups, with what a person needs in order to name them."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from twisard.discovery.space import Space
from twisard.embedding.words import distinctive_words
from twisard.explanation.known_rows import KnownRows
from twisard.explanation.results import SignalReason
from twisard.explanation.signals import SignalReader
from twisard.explanation.usual import Usual
from twisard.model.decision import Scores
from twisard.table.kinds import NUMBER
from twisard.table.media import SIGNAL, TEXT, display_text
from twisard.table.rows import Rows, take_rows
from twisard.table.schema import UNNAMED, Schema
from twisard.table.sparse import SparseRows

_MOST_ROWS = 1000
"""A larger group is described from an evenly spaced sample of at most this many rows."""
_CONTRASTS = 3
_TYPICAL_ROWS = 3


class Contrast(NamedTuple):
    """One column, compared between a group and its nearest class, or with no model the other rows.

    Attributes
    ----------
    column : str
        The column's name.
    here : Usual
        What the group's rows usually have in it.
    usual : Usual
        What the nearest class, or the other rows, usually have in it.
    """

    column: str
    here: Usual
    usual: Usual

    def __str__(self) -> str:
        return f"{self.column} is {self.here}, usually {self.usual}"


class WordContrast(NamedTuple):
    """One column of text, compared between a group and its nearest class, or with no model the other rows.

    Attributes
    ----------
    column : str
        The column's name.
    here, usual : Usual
        Their ``categories`` hold typical texts of the group, and texts that it is compared with.
    words : tuple of str
        The words that distinguish the group from the other rows that were given, the most distinctive first.
    """

    column: str
    here: Usual
    usual: Usual
    words: tuple[str, ...]

    def __str__(self) -> str:
        words = f"has the words {', '.join(map(repr, self.words))}, as in" if self.words else "is like"
        subject = "a typical text" if self.column == UNNAMED else self.column
        return f"{subject} {words} {self.here.categories[0]!r}"


AnyContrast = Contrast | WordContrast | SignalReason


class Group(NamedTuple):
    """A group of rows that may be a new class.

    Attributes
    ----------
    number : int
        The group's number, as ``discover`` gave it.
    size : int
        The number of rows in the group.
    nearest : label or None
        The known class that is nearest to most of its rows. It is None if there is no model.
    contrasts : tuple of Contrast, WordContrast or SignalReason
        Its text columns, then up to three columns that set it apart from that class or from the other rows,
        the clearest first. A column of signals has three properties of its typical signal.
    typical_rows : tuple of int
        The positions of up to three rows near its centre.
    """

    number: int
    size: int
    nearest: Any
    contrasts: tuple[AnyContrast, ...]
    typical_rows: tuple[int, ...]

    def lines(self) -> list[str]:
        """Put the description into words.

        Returns
        -------
        list of str
            A line for the size and nearest class, and an indented line for each contrast.
        """
        heading = f"group {self.number}: {self.size:,} rows"
        heading += "" if self.nearest is None else f", nearest to {self.nearest!r}"
        return [heading, *(f"  {contrast}" for contrast in self.contrasts)]

    def __str__(self) -> str:
        return "\n".join(self.lines())


class Comparison(NamedTuple):
    """The rows that a group is compared with."""

    nearest: Any
    block: np.ndarray
    usual: Callable[[int], Usual]
    """Gives what they usually have in the plain column at a position."""
    texts: Callable[[int], tuple[str, ...]]
    """Gives some of their texts in the embedded column at a position."""


class Describer:
    """Describes the groups of some rows.

    ``locate`` turns a block of rows into points, and ``scale`` puts its numeric columns on a common scale.
    ``learned`` gives a model's own texts in the embedded column at a position.
    """

    def __init__(
        self,
        schema: Schema,
        rows: Rows,
        names: dict[int, str],
        locate: Callable[[np.ndarray], np.ndarray],
        scale: Callable[[np.ndarray], np.ndarray],
        learned: Callable[[int], tuple[str, ...]] = lambda _: (),
    ) -> None:
        self._schema, self._rows, self._names, self._items = schema, rows, names, rows.items()
        self._locate, self._scale, self._learned = locate, scale, learned

    def describe(
        self, groups: np.ndarray, compare: Callable[[np.ndarray, np.ndarray], Comparison]
    ) -> list[Group]:
        """Describe each group that has a number of 0 or more.

        ``compare`` takes the positions of some rows in a group and of some outside it.
        """
        described, places, given = [], self._rows.positions_given(), groups
        groups = given[places]  # The rows of a log are described by their windows.
        for number in np.unique(groups[groups >= 0]).tolist():
            seen, outside = (_spaced(np.flatnonzero(side)) for side in (groups == number, groups != number))
            block, theirs = take_rows(self._rows, seen).astype(np.float64), compare(seen, outside)
            points = self._locate(block)
            central = np.argsort(np.square(points - np.median(points, axis=0)).sum(axis=1), kind="stable")
            typical = tuple(seen[central[:_TYPICAL_ROWS]].tolist())
            contrasts: list[AnyContrast] = [*self._words(seen, outside, typical, theirs)]
            contrasts += [*self._signals(block, theirs), *self._columns(block, theirs)]
            if isinstance(self._rows, SparseRows) and len(outside):  # A model has no usual values of those.
                for name, sides in self._rows.columns_apart(seen, outside, _CONTRASTS).items():
                    contrasts.append(Contrast(name, *(Usual.of(side, NUMBER, {}) for side in sides)))
            described.append(
                Group(
                    number,
                    int(np.sum(given == number)),
                    theirs.nearest,
                    tuple(contrasts),
                    tuple(places[list(typical)].tolist()),
                )
            )
        return described

    def _signals(self, block: np.ndarray, theirs: Comparison) -> list[SignalReason]:
        names = [name for name, kind in self._schema.fields.items() if kind == SIGNAL and len(theirs.block)]
        return [
            reason
            for name in names
            for reason in SignalReader(self._schema, name, theirs.block).contrast(block, _CONTRASTS)
        ]

    def _columns(self, block: np.ndarray, theirs: Comparison) -> list[Contrast]:
        schema = self._schema
        if not schema.plain or not len(theirs.block):
            return []
        gaps = _differences(self._scale, schema.categorical, block, theirs.block)[: len(schema.plain)]
        clearest = np.argsort(-gaps, kind="stable")[:_CONTRASTS]
        return [
            Contrast(
                schema.plain[column],
                Usual.of(block[:, column], schema.fields[schema.plain[column]], self._names),
                theirs.usual(column),
            )
            for column in clearest[gaps[clearest] >= (1 if schema.widths else min(gaps.max(), 1))]
        ]

    def _words(
        self, seen: np.ndarray, outside: np.ndarray, typical: tuple[int, ...], theirs: Comparison
    ) -> list[WordContrast]:
        contrasts: list[WordContrast] = []
        for index, (name, items) in enumerate(self._items.items()):
            if self._schema.fields[name] == TEXT and (sentences := texts_at(items, typical)):
                here, usual = (
                    Usual(None, None, each[:_TYPICAL_ROWS], 0.0) for each in (sentences, theirs.texts(index))
                )
                others = texts_at(items, outside)
                # With few other texts to compare with, common words would seem distinctive, so learned texts
                # are added.
                if len(others) < len(seen):
                    others += self._learned(index)
                words = distinctive_words(texts_at(items, seen), others)
                contrasts.insert(0, WordContrast(name, here, usual, tuple(words)))
        return contrasts


def describe(
    known: KnownRows, classes: list[Any], schema: Schema, rows: Rows, scores: Scores, groups: np.ndarray
) -> list[Group]:
    """Describe each group that has a number of 0 or more, beside its nearest class."""

    def nearest_class(seen: np.ndarray, _: np.ndarray) -> Comparison:
        class_number = int(np.bincount(scores.nearest[seen]).argmax())
        theirs = known.members(class_number)
        return Comparison(
            classes[class_number],
            known.rows[theirs],
            lambda column: known.usual(class_number, column, schema.fields[schema.plain[column]]),
            partial(known.examples, theirs[:_TYPICAL_ROWS]),
        )

    names = rows.category_names() | known.summaries.names
    learned = partial(known.examples, range(min(len(known.rows), _MOST_ROWS)))
    describer = Describer(schema, rows, names, Space(known).locate, known.scale, learned)
    return describer.describe(groups, nearest_class)


def _spaced(positions: np.ndarray) -> np.ndarray:
    return positions[:: max(-(-len(positions) // _MOST_ROWS), 1)]


def texts_at(items: Sequence[Any], positions: Iterable[int]) -> tuple[str, ...]:
    """The texts at some positions, cut for display, without the empty ones."""
    return tuple(filter(None, (display_text(items[at]) for at in positions)))


def _differences(
    scale: Callable[[np.ndarray], np.ndarray], categorical: np.ndarray, ours: np.ndarray, theirs: np.ndarray
) -> np.ndarray:
    """How far apart two sets of rows are in each column, in standard deviations."""

    def apart(first: np.ndarray, second: np.ndarray, least_variance: float) -> np.ndarray:
        variance = (first.var(axis=0) + second.var(axis=0)) / 2 + least_variance
        return np.abs(first.mean(axis=0) - second.mean(axis=0)) / np.sqrt(variance)

    differences = np.zeros(ours.shape[1])
    first, second = scale(ours), scale(theirs)
    # A column counts for less if the group's median is within the class's usual range, because the printed
    # ranges would not show the difference.
    (low, high), middle = np.quantile(second, [0.05, 0.95], axis=0), np.median(first, axis=0)
    differences[~categorical] = apart(first, second, 1e-4) * np.where(
        (low <= middle) & (middle <= high), 0.25, 1
    )
    for column in np.flatnonzero(categorical):
        sides = ours[:, column], theirs[:, column]
        commonest = [
            values[counts.argmax()]
            for values, counts in (np.unique(side, return_counts=True) for side in sides)
        ]
        differences[column] = apart(
            ours[:, [column]] == commonest, theirs[:, [column]] == commonest, 0.01
        ).max()
    return np.maximum(differences, apart(np.isnan(ours), np.isnan(theirs), 0.01))
