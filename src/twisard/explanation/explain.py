"""From rows and their scores to explanations."""

from functools import cache
from typing import Any

from twisard.explanation.blame import Blamer
from twisard.explanation.known import KnownRows
from twisard.explanation.results import Explanation, Explanations, Reason
from twisard.explanation.usual import Usual, to_value
from twisard.model.decision import Scores
from twisard.native.threads import spans
from twisard.table.rows import Rows
from twisard.table.schema import Schema


def explain_rows(
    known: KnownRows, classes: list[Any], schema: Schema, rows: Rows, scores: Scores, count: int
) -> Explanations:
    """Explain each row by its ``count`` least familiar columns."""
    blamer, names = Blamer(known), rows.category_names() | known.summaries.names

    @cache
    def usual(class_number: int, column: int) -> Usual:
        return known.usual(class_number, column, schema.kinds[column])

    def reason(class_number: int, value: float, column: int, score: float, expected: float) -> Reason:
        shown, suited = (to_value(number, schema.kinds[column], names) for number in (value, expected))
        return Reason(schema.columns[column], shown, usual(class_number, column), suited, score)

    explanations = Explanations()
    for start, stop in spans(len(rows), max(2**23 // len(schema.columns), 1)):
        block = rows.block(start, stop)
        nearest = scores.nearest[start:stop]
        blame = blamer.blame(block, nearest, min(count, len(schema.columns)))
        for row, values, *ranks in zip(range(start, stop), block, *(f.tolist() for f in blame), strict=True):
            class_number = int(nearest[row - start])
            reasons = tuple(
                reason(class_number, float(values[rank[0]]), *rank) for rank in zip(*ranks, strict=True)
            )
            explanations.append(
                Explanation(
                    classes[class_number], float(scores.p_value[row]), not scores.accepted[row], reasons
                )
            )
    return explanations
