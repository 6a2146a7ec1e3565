"""A state's examples as a data frame."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from twisard.model.held_rows import labels_of, origin_of
from twisard.model.lessons import Lesson
from twisard.model.state import ModelState
from twisard.signals.cells import read_numbers
from twisard.table.kinds import NUMBER, TIME
from twisard.table.media import COPIED, SIGNAL
from twisard.table.names import EXAMPLE_COLUMNS, fold
from twisard.table.schema import Schema


def example_frame(
    state: ModelState, schema: Schema, junk: Any, doubts: Mapping[tuple[int, Any], Any]
) -> pd.DataFrame:
    """One line for each example and label. ``doubts`` has the suggested class for some of those pairs."""
    labels = labels_of(state, junk)
    rank = {label: number for number, label in enumerate([*state.class_index.classes.tolist(), junk])}
    lines = [(key, label) for key, own in labels.items() for label in own]
    lines.sort(key=lambda line: (rank[line[1]], state.examples.content(line[0]).id))
    lesson = Lesson.of_held(state, [key for key, _ in lines])
    cells = pd.DataFrame(lesson.cells(schema), dtype=object)
    cells = cells.reindex(columns=list(dict.fromkeys([*schema.held, *cells.columns])))
    for name in schema.held:
        if (kind := schema.fields[name]) == NUMBER:
            cells[name] = cells[name].astype(float)
        elif kind == TIME:
            cells[name] = (cells[name].to_numpy(float) * 1e6).round().astype("datetime64[us]")
        elif kind in COPIED:
            place = list(schema.vectorizers).index(name)
            copies: list[Any] = [each.photo(place) for each in lesson.contents]
            if kind == SIGNAL:
                copies = [copy and read_numbers(copy) for copy in copies]
            cells[name] = pd.Series(
                [path or copy for path, copy in zip(cells[name], copies, strict=True)], dtype=object
            )
        else:
            cells[name] = pd.Series(cells[name].tolist(), dtype=None if len(cells) else object)
    suggested = [doubts.get(line) for line in lines]
    own = (
        [content.id for content in lesson.contents],
        [label for _, label in lines],
        [labels[key][label] for key, label in lines],
        [str(origin_of(state, key, labels[key])) for key, _ in lines],
        pd.Series([each is not None for each in suggested], dtype=bool),
        pd.Series(suggested, dtype=object),
    )
    frame = pd.DataFrame(dict(zip(EXAMPLE_COLUMNS, own, strict=True)))
    cells = cells.rename(columns=lambda name: f"given_{name}" if fold(name) in EXAMPLE_COLUMNS else name)
    return pd.concat([frame.iloc[:, :2], cells, frame.iloc[:, 2:]], axis=1)
