import os
import shutil
from importlib.resources import files
from pathlib import Path

import pandas as pd
import pytest

from twisard.embedding import open_embedder
from twisard.embedding.pretrained import from_hub
from twisard.embedding.text import LAYOUT

# The tests import ONNX Runtime before twisard can tell it to send no telemetry.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@pytest.fixture(scope="session")
def sentences():
    """The default embedder of text."""
    for module in ("onnxruntime", "tokenizers", "huggingface_hub"):
        pytest.importorskip(module, reason="needs the extra `text`")
    return open_embedder("text")


@pytest.fixture(scope="session")
def exported(sentences):
    """The same model as an ONNX file of floats, which was the default of earlier releases."""
    return open_embedder("text", "Xenova/all-MiniLM-L6-v2")


@pytest.fixture(scope="session")
def pytorch():
    for module in ("torch", "transformers"):
        pytest.importorskip(module, reason="needs the extra `images`")


@pytest.fixture(scope="session")
def vision(pytorch):
    """The default embedder of photos."""
    return open_embedder("image")


@pytest.fixture(scope="session")
def first_version():
    """A function that gives an embedder with the preparation of the models of file format 2."""
    return lambda medium, embedder: open_embedder(medium, None, embedder.identity._replace(preparation=""))


@pytest.fixture(scope="session")
def messages():
    """The demo's table."""
    return pd.read_csv(files("twisard") / "demo_messages.csv")


@pytest.fixture
def model_copy(exported, tmp_path):
    """A folder of links to the files of the exported model."""
    identity, folder = exported.identity, tmp_path / "copy"
    source = from_hub(identity.name, identity.commit, LAYOUT).folder
    return shutil.copytree(source, folder, copy_function=lambda old, new: Path(new).symlink_to(old))
