"""From rows and their scores to explanations."""

from functools import cache
from typing import Any

import numpy as np

from twisard.explanation.blame import Blamer
from twisard.explanation.known import KnownRows
from twisard.explanation.media import Rescore, media_reasons
from twisard.explanation.results import Explanation, Explanations, MediaReason, Reason
from twisard.explanation.usual import Usual, to_value
from twisard.model.decision import Scores
from twisard.native.threads import spans
from twisard.table.rows import Rows
from twisard.table.schema import Schema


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
    blamer, names = Blamer(known) if schema.plain else None, rows.category_names() | known.summaries.names

    @cache
    def usual(class_number: int, column: int) -> Usual:
        return known.usual(class_number, column, schema.fields[schema.plain[column]])

    def reason(class_number: int, values: np.ndarray, column: int, score: float, expected: float) -> Reason:
        name = schema.plain[column]
        shown, suited = (
            to_value(float(number), schema.fields[name], names) for number in (values[column], expected)
        )
        return Reason(name, shown, usual(class_number, column), suited, score)

    explanations = Explanations()
    for start, stop in spans(len(rows), max(2**23 // len(schema.sources), 1)):
        block, part = rows.block(start, stop), Scores(*(field[start:stop] for field in scores))
        reasons: list[list[Reason | MediaReason]] = [[] for _ in block]
        if blamer is not None:
            blame = blamer.blame(block, part.nearest, min(count, len(schema.plain)))
            for row, ranks in enumerate(zip(*(field.tolist() for field in blame), strict=True)):
                reasons[row] += (
                    reason(int(part.nearest[row]), block[row], *rank) for rank in zip(*ranks, strict=True)
                )
        for name, items in rows.items().items():
            found = media_reasons(known, schema, block, items[start:stop], name, part, rescore)
            for own, extra in zip(reasons, found, strict=True):
                own.insert(
                    next((at for at, other in enumerate(own) if other.score < extra.score), len(own)), extra
                )
        explanations += (
            Explanation(classes[nearest], float(p_value), not accepted, tuple(own[:count]))
            for own, nearest, _, p_value, accepted in zip(reasons, *part, strict=True)
        )
    return explanations
