"""Descriptions of discovered groups, with what a person needs in order to name them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from twisard.discovery.space import Space
from twisard.embedding.words import distinctive_words
from twisard.explanation.known_rows import KnownRows
from twisard.explanation.usual import Usual
from twisard.model.decision import Scores
from twisard.table.media import TEXT, display_text
from twisard.table.rows import Rows, take_rows
from twisard.table.schema import Schema

_MOST_ROWS = 1000
"""A larger group is described from an evenly spaced sample of at most this many rows."""
_CONTRASTS = 3
_TYPICAL_ROWS = 3


class Contrast(NamedTuple):
    """One column, compared between a group and the group's nearest class.

    Attributes
    ----------
    column : str
        The column's name.
    here : Usual
        What the group's rows usually have in it.
    usual : Usual
        What the nearest class usually has in it.
    """

    column: str
    here: Usual
    usual: Usual

    def __str__(self) -> str:
        return f"{self.column} is {self.here}, usually {self.usual}"


class WordContrast(NamedTuple):
    """One column of text, compared between a group and the group's nearest class.

    Attributes
    ----------
    column : str
        The column's name.
    here, usual : Usual
        Their ``categories`` hold typical texts of the group, and texts of the nearest class.
    words : tuple of str
        The words that distinguish the group from the other rows that were given, the most distinctive first.
    """

    column: str
    here: Usual
    usual: Usual
    words: tuple[str, ...]

    def __str__(self) -> str:
        words = f"has the words {', '.join(map(repr, self.words))}, as in" if self.words else "is like"
        return f"{self.column} {words} {self.here.categories[0]!r}"


class Group(NamedTuple):
    """A group of rejected rows that may be a new class.

    Attributes
    ----------
    number : int
        The group's number, as ``discover`` gave it.
    size : int
        The number of rows in the group.
    nearest : label
        The known class that is nearest to most of its rows.
    contrasts : tuple of Contrast or WordContrast
        Its text columns, then up to three columns that set it apart from that class, the clearest first.
    typical_rows : tuple of int
        The positions of up to three rows near its centre.
    """

    number: int
    size: int
    nearest: Any
    contrasts: tuple[Contrast | WordContrast, ...]
    typical_rows: tuple[int, ...]

    def lines(self) -> list[str]:
        """Put the description into words.

        Returns
        -------
        list of str
            A line for the size and nearest class, and an indented line for each contrast.
        """
        heading = f"group {self.number}: {self.size:,} rows, nearest to {self.nearest!r}"
        return [heading, *(f"  {contrast}" for contrast in self.contrasts)]

    def __str__(self) -> str:
        return "\n".join(self.lines())


def describe(
    known: KnownRows, classes: list[Any], schema: Schema, rows: Rows, scores: Scores, groups: np.ndarray
) -> list[Group]:
    """Describe each group that has a number of 0 or more."""
    space, names = Space(known), rows.category_names() | known.summaries.names
    described = []
    for number in np.unique(groups[groups >= 0]).tolist():
        members = np.flatnonzero(groups == number)
        seen = members[:: -(-len(members) // _MOST_ROWS)]
        block = take_rows(rows, seen).astype(np.float64)
        class_number = int(np.bincount(scores.nearest[seen]).argmax())
        theirs = known.members(class_number)
        gaps = _differences(known, block, known.rows[theirs])[: len(schema.plain)]
        clearest = np.argsort(-gaps, kind="stable")[:_CONTRASTS]
        contrasts: list[Contrast | WordContrast] = [
            Contrast(
                schema.plain[column],
                Usual.of(block[:, column], schema.fields[schema.plain[column]], names),
                known.usual(class_number, column, schema.fields[schema.plain[column]]),
            )
            for column in clearest[gaps[clearest] >= (1 if schema.widths else min(gaps.max(), 1))]
        ]
        points = space.locate(block)
        central = np.argsort(np.square(points - np.median(points, axis=0)).sum(axis=1), kind="stable")
        typical = tuple(seen[central[:_TYPICAL_ROWS]].tolist())
        outside = np.flatnonzero(groups != number)
        for index, (name, items) in enumerate(rows.items().items()):
            if schema.fields[name] == TEXT and (sentences := _texts(items, typical)):
                here, usual = (
                    Usual(None, None, each, 0.0)
                    for each in (sentences, known.examples(theirs[:_TYPICAL_ROWS], index))
                )
                others = _texts(items, outside[:: len(outside) // _MOST_ROWS + 1])
                # With few other texts to compare with, common words would seem distinctive, so learned texts
                # are added.
                if len(others) < len(seen):
                    others += known.examples(range(min(len(known.rows), _MOST_ROWS)), index)
                contrasts.insert(
                    0, WordContrast(name, here, usual, tuple(distinctive_words(_texts(items, seen), others)))
                )
        described.append(Group(number, len(members), classes[class_number], tuple(contrasts), typical))
    return described


def _texts(items: Sequence[Any], positions: Iterable[int]) -> tuple[str, ...]:
    return tuple(filter(None, (display_text(items[at]) for at in positions)))


def _differences(known: KnownRows, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """How far apart two sets of rows are in each column, in standard deviations."""

    def apart(first: np.ndarray, second: np.ndarray, least_variance: float) -> np.ndarray:
        variance = (first.var(axis=0) + second.var(axis=0)) / 2 + least_variance
        return np.abs(first.mean(axis=0) - second.mean(axis=0)) / np.sqrt(variance)

    categorical, differences = known.channels.categorical, np.zeros(ours.shape[1])
    first, second = known.scale(ours), known.scale(theirs)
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
