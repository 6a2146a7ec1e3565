"""Text and photos to vectors. The libraries of the extras are imported only when a model is opened."""

from twisard.embedding.cache import VectorCache, caching_vectors
from twisard.embedding.embedder import Embedder, Identity
from twisard.embedding.flaws import MULTILINGUAL, DamagedPhotoWarning, TextCutWarning, UnreadableTextWarning
from twisard.embedding.loading import Medium, Source, open_embedder

__all__ = [
    "MULTILINGUAL",
    "DamagedPhotoWarning",
    "Embedder",
    "Identity",
    "Medium",
    "Source",
    "TextCutWarning",
    "UnreadableTextWarning",
    "VectorCache",
    "caching_vectors",
    "open_embedder",
]
