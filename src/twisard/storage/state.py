"""A model's knowledge as the header fields and arrays of a model file."""

from typing import Any

import numpy as np

from twisard.encoding.encoder import Encoder
from twisard.limits import MAX_RAMS, MAX_ROWS
from twisard.memory.rams import Memory
from twisard.memory.wiring import Wiring
from twisard.model.class_index import Register
from twisard.model.kept_rows import Sample
from twisard.model.state import Design, Knowledge
from twisard.storage.arrays import Stored, require, section
from twisard.table.fingerprints import ALL


def export_design(design: Design) -> dict[str, np.ndarray]:
    return {
        **section("encoding", design.encoder.export()),
        **section("wiring", design.wiring._asdict()),
        "held_out": np.array(design.held_out, np.int64),
    }


def export_knowledge(knowledge: Knowledge) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Classes are numbered by their place, so the result doesn't tell in which order they were learned."""
    register = knowledge.register
    arrays = export_design(knowledge.design)
    arrays |= {
        "counts": register.counts,
        "level_sums": knowledge.level_sums[register.numbers[register.counts > 0]],
    }
    arrays |= section("memory", knowledge.memory.entries(register.places)._asdict())
    if knowledge.by_group is not None:
        arrays |= section("by_group", knowledge.by_group.entries(register.places)._asdict())
    if not knowledge.samples:
        return {}, arrays
    sample = knowledge.sample.relabel(register.places, len(register.counts))
    arrays |= section(
        "sample", sample.select(np.lexsort((sample.groups, sample.labels, sample.hashes))).export()
    )
    return {"categories": {str(code): name for code, name in knowledge.sampled_names().items()}}, arrays


def restore_knowledge(
    header: dict[str, Any], stored: Stored, classes: np.ndarray, categorical: np.ndarray, *, sampled: bool
) -> Knowledge:
    """The inverse of :func:`export_knowledge`. Raises a ValueError unless all the parts agree."""
    encoder = Encoder.restore(stored.section("encoding"), categorical)
    wires = stored.section("wiring")
    starts = wires.take("starts", np.int64, None, low=0)
    require(2 <= len(starts) <= MAX_RAMS + 1, "the number of RAMs is out of range")
    wiring = Wiring(starts, wires.take("channels", np.int32, None), wires.take("cuts", np.int32, None))
    wiring.check(encoder.n_features, encoder.thermometer.resolution)
    design = Design(encoder, wiring, int(stored.take("held_out", np.int64, low=1, high=ALL)))

    knowledge = Knowledge(design, sampled=sampled)
    counts = stored.take("counts", np.int64, len(classes) + 1, low=0, high=MAX_ROWS)
    require(counts[:-1].all(), "a class has no rows")
    knowledge.register = Register.in_order(classes, counts)
    size = knowledge.register.size
    knowledge.level_sums = stored.take("level_sums", np.int64, size, encoder.channels.n_numeric)

    def restore_memory(name: str) -> Memory:
        require(
            stored.section(name).take("counts", np.uint32, None).size >= size * wiring.n_rams,
            "RAMs are empty",
        )
        memory = Memory.restore(stored.section(name), wiring, size)
        held = memory.class_counts(len(counts))
        require(held is not None and (held == counts).all(), "the RAMs disagree about the number of rows")
        return memory

    knowledge.memory = restore_memory("memory")
    if sampled:
        knowledge.by_group = restore_memory("by_group") if stored.section("by_group") else None
        knowledge.samples = [Sample.restore(stored.section("sample"), len(categorical), counts)]
        names = header["categories"]
        require(all(isinstance(name, str) for name in names.values()), "a category's name is not text")
        knowledge.names = {int(code): name for code, name in names.items()}
    return knowledge
