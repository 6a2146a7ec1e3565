"""Text and photos to vectors. The libraries of the extras are imported only when a model is opened."""

from twisard.embedding.embedder import Embedder
from twisard.embedding.identity import Identity
from twisard.embedding.notes import MULTILINGUAL, TextCutWarning, UnreadableTextWarning
from twisard.embedding.opening import Medium, Source, open_embedder
from twisard.embedding.recall import Recall, remembering

__all__ = [
    "MULTILINGUAL",
    "Embedder",
    "Identity",
    "Medium",
    "Recall",
    "Source",
    "TextCutWarning",
    "UnreadableTextWarning",
    "open_embedder",
    "remembering",
]
