"""The score and the p-value of the default models.

Address lengths are spread evenly on a log scale, so matching falls with the logarithm of the distance to a
class. A difference of matchings is therefore a ratio of distances, and the score needs only sums.
"""

from typing import NamedTuple

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.model.blocks import rows_to_read
from twisard.model.decision import Verdict
from twisard.model.kept_rows import Sample, run_starts
from twisard.model.nearest import best_classes
from twisard.model.offsets import class_lifts, class_offsets
from twisard.model.outer_bound import Fence
from twisard.model.state import Knowledge
from twisard.native.threads import in_threads, spans
from twisard.thresholds import Reference

RULED_OUT = -4.0
"""A row scores below this if, and only if, it matches nothing, is past the fence or is too empty."""

_LEAD_WEIGHT = 0.75
_LEAD_CAP = 1.5
_MOST_DOUBT = 0.025


class Evidence(NamedTuple):
    """What the RAMs say of each row, as shares of them."""

    nearest: np.ndarray
    best: np.ndarray
    lead: np.ndarray
    """Over the next class, or over the non-targeted rows, which can make it negative."""
    ruled_out: np.ndarray


class Familiarity(NamedTuple):
    """``matching - class offset + weight * min(lead, cap)``, ranked among the held-out scores of known rows.

    The offset makes up for part of a class's being tighter or looser than the others. The lead marks down a
    row that lies between classes; its cap keeps a row from being accepted only because no rival is near.
    """

    offsets: np.ndarray
    """(classes,)."""
    lead_cap: float
    fence: Fence
    reference: Reference

    def judge(self, knowledge: Knowledge, block: np.ndarray, encoded: Encoded, rate: float) -> Verdict:
        evidence = _weigh(knowledge, knowledge.hits(encoded.levels), block, encoded, self.fence)
        score = _score(evidence, self.offsets[evidence.nearest], self.lead_cap)
        p_value = self.reference.p_values(score) * ~evidence.ruled_out
        return Verdict(evidence.nearest, score, p_value, p_value > rate)

    def left_out(self, knowledge: Knowledge, block: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """The scores of a one-class model's own rows, each left out with its group."""
        encoded, ones = knowledge.design.encoder.encode(block), np.ones(len(block), np.int64)
        hits = knowledge.held_out_hits(encoded.levels, ones * knowledge.register.numbers[0], ones, groups)
        return _score(_weigh(knowledge, hits, block, encoded, self.fence), self.offsets, self.lead_cap)


def calibrate(knowledge: Knowledge, threads: int) -> Familiarity:
    """Score the sampled rows as if each, or its whole group, had not been learned."""
    register, design = knowledge.register, knowledge.design
    n_classes = len(register.classes)
    sample = knowledge.sample
    places = register.places[sample.labels]
    order = np.lexsort((sample.groups, places, sample.hashes))
    sample = sample.select(order[places[order] < n_classes])
    fence = Fence.fit(sample.rows, register.places[sample.labels], design.encoder.channels.categorical)
    copies, repeats = _treat_copies(sample)
    company = _has_company(knowledge, sample, copies)
    sample, copies, repeats = sample.select(company), copies[company], repeats[company]
    places = register.places[sample.labels]
    # Rows that shaped the views look closer than new rows will, and must not calibrate.
    fresh = sample.hashes < design.held_out
    if not fresh.any():
        return Familiarity(np.zeros(n_classes), 0.0, fence, Reference.of(np.empty(0), np.empty(0)))

    def hold_out(span: tuple[int, int]) -> tuple[np.ndarray, ...]:
        part = slice(*span)
        encoded = design.encoder.encode(sample.rows[part])
        hits = knowledge.held_out_hits(encoded.levels, sample.labels[part], copies[part], sample.groups[part])
        own = hits[np.arange(len(hits)), places[part]] / design.wiring.n_rams
        return own, *_weigh(knowledge, hits, sample.rows[part], encoded, fence)

    pieces = spans(len(sample), rows_to_read(design.encoder, register.size), threads, 256)
    own, *fields = map(np.concatenate, zip(*in_threads(hold_out, pieces, threads), strict=True))
    evidence = Evidence(*fields)
    offsets, row_offsets, spread = class_offsets(own, places, evidence.nearest, fresh, n_classes)
    lead_cap = _LEAD_CAP * spread
    scores = _score(evidence, row_offsets, lead_cap)
    weights = 1 / np.minimum(sample.cutoffs, design.held_out)[sample.labels]
    named = (evidence.nearest == places) & ~evidence.ruled_out
    lifts = class_lifts(scores, evidence.nearest, named, weights * repeats * fresh, n_classes)
    offsets, row_offsets = offsets - lifts, row_offsets - lifts[evidence.nearest]
    scores = _score(evidence, row_offsets, lead_cap)[fresh]
    least_p = 0.0 if knowledge.by_group is None else _doubt_from_groups(scores, sample.groups[fresh])
    return Familiarity(
        offsets, lead_cap, fence, Reference.of(scores, weights[fresh], repeats[fresh], least_p)
    )


def _weigh(
    knowledge: Knowledge, hits: np.ndarray, block: np.ndarray, encoded: Encoded, fence: Fence
) -> Evidence:
    n_classes, n_rams = len(knowledge.register.classes), knowledge.design.wiring.n_rams
    nearest, best, rival = best_classes(knowledge, hits, encoded)
    if knowledge.register.counts[-1]:
        rival = np.maximum(rival, hits[:, n_classes])
    ruled_out = fence.crossed(block) | (best == 0)
    if encoded.too_empty is not None:
        ruled_out |= encoded.too_empty
    return Evidence(nearest, best / n_rams, (best - rival) / n_rams, ruled_out)


def _score(evidence: Evidence, offsets: np.ndarray, lead_cap: float) -> np.ndarray:
    score = evidence.best - offsets + _LEAD_WEIGHT * np.minimum(evidence.lead, lead_cap)
    return score + 2 * RULED_OUT * evidence.ruled_out


def _doubt_from_groups(scores: np.ndarray, groups: np.ndarray) -> float:
    """The least p-value that rows in so few groups can support.

    If a group's rows all scored alike, a new row would be one of ``groups + 1``. That is scaled by how much
    the rows of a group really do agree on scoring low, and capped so that a few groups can still reject.
    """
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    low = scores <= np.quantile(scores, 0.1)
    if low.all():
        return 0.0
    between = sizes @ (np.bincount(members, low) / sizes - low.mean()) ** 2 / len(low)
    return min(float(between / low.var()) / (len(sizes) + 1), _MOST_DOUBT)


def _treat_copies(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """How many copies of each row to leave out, and how often the row counts.

    Copies usually come from how a table was put together, and new rows won't have them: all are left out
    together and count once. But where most rows recur often, and not just in multiples of one number, the
    data are discrete and new rows will be repeats too: each copy is then a row like any other.
    """
    ones = np.ones(len(sample), np.int64)
    # Nobody repeats a table of a handful of rows, or any table fifty times.
    repeated = min(np.gcd.reduce(sample.copies), 10) if len(sample) >= 10 else 1
    if len(sample) and np.median(sample.copies) >= 5 * repeated:
        return ones, sample.copies
    return sample.copies, ones


def _has_company(knowledge: Knowledge, sample: Sample, copies: np.ndarray) -> np.ndarray:
    """Whether a row's class is still known once the row, or its group, is left out."""
    register = knowledge.register
    if knowledge.by_group is None:
        return register.counts[register.places[sample.labels]] > copies
    everyone = knowledge.sample
    order = np.lexsort((everyone.groups, everyone.labels))
    pairs = order[run_starts(everyone.labels[order], everyone.groups[order])]
    return np.bincount(everyone.labels[pairs], minlength=register.size)[sample.labels] > 1
