"""Which files of weights are fetched, hashed and run."""

import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from twisard.embedding import open_embedder
from twisard.embedding.pretrained import from_folder, from_hub
from twisard.embedding.text import LAYOUT

COMMIT = "c" * 40
TABLE = np.random.default_rng(0).normal(size=(30_522, 4)).astype("<f4")


def field(number, value):
    """A field of a protocol buffer."""

    def varint(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def lookup_network(location):
    """An ONNX model that looks each token up in a table, which it keeps in another file."""
    table = field(1, 30_522) + field(1, 4) + field(2, 1) + field(8, "table")
    table += field(13, field(1, "location") + field(2, location)) + field(14, 1)
    node = field(1, "table") + field(1, "input_ids") + field(2, "states") + field(4, "Gather")
    ids, states = (
        field(1, name) + field(2, field(1, field(1, kind)))
        for name, kind in (("input_ids", 7), ("states", 1))
    )
    graph = field(1, node) + field(2, "lookup") + field(5, table) + field(11, ids) + field(12, states)
    return field(1, 8) + field(8, field(2, 13)) + field(7, graph)


@pytest.fixture
def split_model(model_copy):
    (model_copy / "onnx/model.onnx").unlink()
    (model_copy / "onnx/model.onnx").write_bytes(lookup_network("model.onnx_data"))
    TABLE.tofile(model_copy / "onnx/model.onnx_data")
    return model_copy


def test_weights_beside_the_network_are_hashed(split_model):
    fitted = open_embedder("text", split_model).identity
    (-TABLE).tofile(split_model / "onnx/model.onnx_data")
    with pytest.raises(ValueError, match="other vectors"):
        open_embedder("text", None, fitted)
    (split_model / "onnx/model.onnx").write_bytes(lookup_network("../../secret"))
    with pytest.raises(ValueError, match="outside its folder"):
        open_embedder("text", split_model)


@contextmanager
def hub_of(folder):
    """A stand-in for the hub that serves one folder. Yields its address."""
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            if "/tree/" in self.path:
                entries = [
                    {"type": "file", "path": n, "size": len(c), "oid": sha1(c).hexdigest()}
                    for n, c in files.items()
                ]
                content = json.dumps(entries).encode()
            elif self.path.startswith("/api/"):
                content = json.dumps({"id": "some/model", "sha": COMMIT}).encode()
            else:
                content = files[self.path.partition(f"{COMMIT}/")[2]]
            self.send_response(200)
            for header in (
                ("ETag", sha1(content).hexdigest()),
                ("X-Repo-Commit", COMMIT),
                ("Content-Length", len(content)),
            ):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def run_python(script, **settings):
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_weights_beside_the_network_are_fetched(split_model, tmp_path):
    script = "from twisard.embedding import *; print(open_embedder('text', 'some/model').identity.digest)"
    with hub_of(split_model) as address:
        digest = run_python(
            script, HF_ENDPOINT=address, no_proxy="127.0.0.1", HF_HUB_CACHE=str(tmp_path / "hub")
        )
    assert digest == open_embedder("text", split_model).identity.digest


@pytest.mark.parametrize("variable", ["HF_HUB_CACHE", "SENTENCE_TRANSFORMERS_HOME"])
def test_what_sentence_transformers_cached_is_found_offline(monkeypatch, tmp_path, variable):
    from huggingface_hub import constants

    repository = tmp_path / variable / "models--some--model"
    (snapshot := repository / "snapshots" / COMMIT).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (snapshot / name).write_text("{}")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "HF_HUB_CACHE"))
    monkeypatch.setenv(variable, str(tmp_path / variable))
    with pytest.raises(ValueError, match="could not be downloaded"):  # Its pooling is not known.
        from_hub("some/model", None, LAYOUT)
    (snapshot / "modules.json").write_text("[]")
    assert from_hub("some/model", None, LAYOUT).weights == snapshot / "model.safetensors"


def test_a_stale_onnx_file_is_passed_over_except_by_a_model_fitted_with_it(pytorch, exported, model_copy):
    from huggingface_hub import hf_hub_download

    original = Path(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"))
    shutil.copy(original, model_copy)
    assert from_folder(model_copy, LAYOUT, "copy").weights.name == "model.onnx"
    weights = load_file(original)
    weights["encoder.layer.5.output.dense.weight"] *= 3
    save_file(weights, model_copy / "model.safetensors")
    with pytest.warns(UserWarning, match="model.onnx of .* does not hold the weights"):
        retrained = open_embedder("text", model_copy)
    before, after = (
        open_embedder("text", model_copy, each.identity).embed(["lost card"], "text", 1)[0]
        for each in (exported, retrained)
    )
    assert (before == exported.embed(["lost card"], "text", 1)).all()
    assert before @ after < 0.99


@pytest.mark.parametrize(
    ("file", "content", "family"),
    [
        ("config.json", {"architecture": "resnet18", "pretrained_cfg": {}}, "timm"),
        ("config.json", {"model_type": "clip"}, "CLIP"),
        ("modules.json", [{"type": "sentence_transformers.models.CLIPModel"}], "CLIP"),
    ],
)
def test_a_model_of_another_library_gets_a_hint(tmp_path, file, content, family):
    (tmp_path / file).write_text(json.dumps(content))
    with pytest.raises(ValueError, match=f"is a {family} model.* a function that runs it"):
        open_embedder("image", tmp_path)
