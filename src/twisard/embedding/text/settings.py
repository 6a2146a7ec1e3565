"""How a sentence model wants its texts cut and its tokens pooled, as sentence-transformers records it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from twisard.embedding.files import SAFETENSORS, Layout, ModelFiles

LAYOUT = Layout(
    extra="text",
    weights=("onnx/model.onnx", "model.onnx", SAFETENSORS),
    required=("config.json", "tokenizer.json"),
    optional=(
        "tokenizer_config.json",
        "modules.json",
        "sentence_bert_config.json",
        "config_sentence_transformers.json",
        "1_Pooling/config.json",
    ),
)
USUAL_TOKENS = 256
"""For a model that states no length for sentences. It is what the default model's authors state."""
MAX_TOKENS = 8192
"""Attention's memory grows with the square of the length, so no model is given more."""

POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda states: states.mean(axis=0, dtype=np.float64),
    "cls": lambda states: states[0],
    "max": lambda states: states.max(axis=0),
    "lasttoken": lambda states: states[-1],
}
STEPS = {"Transformer", "Pooling", "Normalize"}


class Settings(NamedTuple):
    """What is done to a text before the network, and to its tokens' states after."""

    max_tokens: int
    prefix: str
    lower_case: bool
    pool: Callable[[np.ndarray], np.ndarray]
    """From states of shape (tokens, width) to one vector."""


def read_settings(files: ModelFiles) -> Settings:
    """The model's own settings, or a ValueError if it needs a step that is not done here."""
    if others := {step["type"].rpartition(".")[2] for step in files.settings("modules.json")} - STEPS:
        raise ValueError(f"it has a {min(others)} step. Pass its encode method as a callable")
    sentences, pooling = files.settings("sentence_bert_config.json"), files.settings("1_Pooling/config.json")
    prompts = files.settings("config_sentence_transformers.json")
    prefix = prompts.get("prompts", {}).get(prompts.get("default_prompt_name")) or ""
    # Older files have a flag for each mode, such as "pooling_mode_cls_token".
    flags = [key for key, chosen in pooling.items() if key.startswith("pooling_mode_") and chosen]
    modes = [
        key.removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token") for key in flags
    ]
    mode = str(pooling.get("pooling_mode") or " and ".join(modes) or "mean")
    if mode not in POOLINGS or (prefix and not pooling.get("include_prompt", True)):
        raise ValueError(f"its pooling ({mode}) is not supported. Pass its encode method as a callable")
    longest = min(
        files.settings("tokenizer_config.json").get("model_max_length", MAX_TOKENS),
        files.settings("config.json").get("max_position_embeddings", MAX_TOKENS),
    )
    # Newer releases of sentence-transformers state the length as the tokenizer's.
    stated = sentences.get("max_seq_length") or (longest if pooling else min(longest, USUAL_TOKENS))
    lower_case = bool(sentences.get("do_lower_case"))
    return Settings(int(min(stated, MAX_TOKENS)), prefix, lower_case, POOLINGS[mode])
