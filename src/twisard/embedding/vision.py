"""A pretrained vision model: scaling, network and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from twisard.embedding.embedder import Load, unit_length
from twisard.embedding.flaws import Flaw
from twisard.embedding.libraries import failing_as, require
from twisard.embedding.preparation import Preparation
from twisard.embedding.pretrained import (
    SAFETENSORS,
    Layout,
    ModelFiles,
    load_network,
    one_thread_each,
    require_pytorch,
)

if TYPE_CHECKING:
    from PIL.Image import Image

LAYOUT = Layout(extra="images", weights=(SAFETENSORS,), required=("config.json", "preprocessor_config.json"))
_BY_CLASS_TOKEN = ("dinov2", "dinov2_with_registers", "vit")
_BY_AVERAGE = ("resnet", "convnext", "convnextv2", "swin")
_MAX_SIDE = 1024
"""The limit on the side of a network's input, in pixels. The usual side is 224."""
_WARPING_SIDE = 384
"""From this size up, ConvNeXt's preprocessing squeezes the whole picture in, and crops nothing."""
_BILINEAR = 2
_CENTRE_SHARE = 0.7
"""The side of the close view, as a share of the photo's shorter side.

The usual crop, of 0.875, is too like the whole frame to make up for the background that the frame lets in.
"""
_MAX_ENLARGEMENT = 2
"""A small photo is enlarged no more than this for a close view, which would show only its compression."""


class VisionModel:
    """Embeds one photo at a time on each thread, as PyTorch's sums depend on the size of a batch."""

    step = 4
    """Photos per thread in one call, which gives a second or two between reports of progress."""

    @staticmethod
    def require_libraries() -> None:
        """Raise a ValueError that says what to install, before anything is downloaded."""
        require_pytorch()
        require("PIL", "images")

    def __init__(self, files: ModelFiles, name: str, preparation: Preparation) -> None:
        from PIL import Image

        with failing_as(f"the embedder {name} cannot be used"):
            self._preprocessor = _Preprocessor(files.settings("preprocessor_config.json"))
            self._network = load_network(files, _BY_CLASS_TOKEN + _BY_AVERAGE)
            self._sees_all = preparation.reads_all
            self.width = self.run([lambda: Image.new("RGB", (1, 1), "white")], 1)[0].shape[1]

    def run(self, loads: Sequence[Load], threads: int) -> tuple[np.ndarray, list[Flaw]]:
        return np.array(one_thread_each(self._embed, loads, threads)), [Flaw.NONE] * len(loads)

    def _embed(self, load: Load) -> np.ndarray:
        """The vector of the whole frame, mixed with that of a close view of its centre.

        The whole frame alone is swayed by the background, and the centre alone is blind to the edges. The
        centre counts for less in a wide frame, of which it shows less. A model that was made to see whole
        pictures gets just those.
        """
        picture, preprocessor = load(), self._preprocessor
        if not (self._sees_all and preprocessor.short_side):
            return self._vector(preprocessor.pixels(picture, preprocessor.short_side))
        close = min(round(min(preprocessor.shape) / _CENTRE_SHARE), _MAX_ENLARGEMENT * min(picture.size))
        close = max(close, preprocessor.short_side)
        whole, centre = (self._vector(preprocessor.pixels(picture, side)) for side in (None, close))
        return unit_length(whole + centre * (min(picture.size) / max(picture.size)))

    def _vector(self, pixels: np.ndarray) -> np.ndarray:
        import torch

        # torch.tensor copies to memory that is always aligned alike.
        output = self._network(pixel_values=torch.tensor(pixels))
        has_token = self._network.config.model_type in _BY_CLASS_TOKEN
        pooled = output.last_hidden_state[0, 0] if has_token else output.pooler_output
        return unit_length(pooled.numpy().ravel())


class _Preprocessor:
    """Applies a preprocessor_config.json with Pillow alone, since transformers would need torchvision."""

    def __init__(self, settings: dict[str, Any]) -> None:
        size = settings["size"]
        self.short_side: int | None = None
        if "crop_pct" in settings:
            self.shape = _shape(size)
            if self.shape[0] < _WARPING_SIDE:
                self.short_side = int(self.shape[0] / settings["crop_pct"])
        elif settings.get("do_center_crop"):
            self.shape, self.short_side = _shape(settings["crop_size"]), min(_shape(size))
        else:
            self.shape = _shape(size)
        self.resample = settings.get("resample", _BILINEAR)
        self.scale = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
        self.mean, self.spread = 0, 1
        if settings.get("do_normalize", True):
            self.mean, self.spread = settings["image_mean"], settings["image_std"]

    def pixels(self, picture: Image, short_side: int | None) -> np.ndarray:
        """The network's input, as float32 of shape (1, 3, height, width).

        It is the centre of the picture scaled to ``short_side``, or with None the whole picture squeezed in.
        """
        box = None
        if short_side:
            # Only the centre is scaled: a long, thin picture scaled whole could fill the memory.
            size, shape = np.array(picture.size), np.array(self.shape)
            scaled = np.maximum(size * short_side // size.min(), shape)
            corner = (scaled - shape) // 2
            box = tuple(np.ravel(np.array([corner, corner + shape]) * size / scaled).tolist())
        levels = np.asarray(picture.resize(self.shape, self.resample, box))
        scaled_levels = (levels * self.scale - self.mean) / self.spread
        return np.ascontiguousarray(scaled_levels.transpose(2, 0, 1)[None], np.float32)


def _shape(size: Any) -> tuple[int, int]:
    """Width and height, from any of the ways in which a size is written."""
    side = size.get("shortest_edge") if isinstance(size, dict) else size
    width, height = (side, side) if side else (size["width"], size["height"])
    if max(width, height) > _MAX_SIDE:
        raise ValueError(
            f"it takes pictures of {width:,} by {height:,} pixels, past the limit of {_MAX_SIDE:,}"
        )
    return width, height
