"""From rows and their verdicts to explanations."""

from functools import cache

from twisard.explanation.blame import Blamer
from twisard.explanation.known import Known
from twisard.explanation.results import Explanation, Explanations, Reason
from twisard.explanation.usual import Usual, to_value
from twisard.model.decision import Verdict
from twisard.model.state import Knowledge
from twisard.native.threads import spans
from twisard.table.rows import Rows
from twisard.table.schema import Schema


def explain(knowledge: Knowledge, schema: Schema, rows: Rows, verdict: Verdict, count: int) -> Explanations:
    """Explain each row by its ``count`` least familiar columns."""
    known, classes = Known(knowledge), knowledge.register.classes.tolist()
    blamer, names = Blamer(known), rows.category_names() | knowledge.sampled_names()

    @cache
    def usual(place: int, column: int) -> Usual:
        return known.usual(place, column, schema.kinds[column], names)

    def reason(place: int, value: float, column: int, score: float, expected: float) -> Reason:
        shown, suited = (to_value(number, schema.kinds[column], names) for number in (value, expected))
        return Reason(schema.columns[column], shown, usual(place, column), suited, score)

    explanations = Explanations()
    for start, stop in spans(len(rows), max(2**23 // len(schema.columns), 1)):
        block = rows.block(start, stop)
        nearest = known.nearest(block, verdict.nearest[start:stop], verdict.p_value[start:stop])
        blame = blamer.blame(block, nearest, min(count, len(schema.columns)))
        for row, values, *ranks in zip(range(start, stop), block, *(f.tolist() for f in blame), strict=True):
            place = int(nearest[row - start])
            reasons = tuple(reason(place, float(values[rank[0]]), *rank) for rank in zip(*ranks, strict=True))
            explanations.append(
                Explanation(classes[place], float(verdict.p_value[row]), not verdict.accepted[row], reasons)
            )
    return explanations
