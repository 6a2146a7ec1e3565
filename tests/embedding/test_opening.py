import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from twisard.embedding import Identity, open_embedder

SCRIPT = """
import sys
from twisard.embedding import Identity, open_embedder
assert not {"onnxruntime", "tokenizers", "huggingface_hub", "PIL"} & set(sys.modules)
print(open_embedder("text").embed(["hello"], "text", 1).shape, "torch" in sys.modules)
try:
    open_embedder("text", "nobody/nothing")
except ValueError as error:
    print(error)
"""


def test_a_downloaded_model_needs_no_network_and_a_failed_download_takes_one_line(sentences):
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(403)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1"}
        run = subprocess.run(
            [sys.executable, "-c", SCRIPT], env=os.environ | settings, capture_output=True, text=True
        )
        server.shutdown()
    embedded, failure = run.stdout.splitlines()
    assert embedded == "(1, 384) False" and run.stderr == ""
    assert "nobody/nothing" in failure and "could not be downloaded" in failure
    assert any("nobody" in path for path in asked) and not any("MiniLM" in path for path in asked)


def test_threads_share_one_model(sentences):
    stored = Identity(*json.loads(json.dumps(sentences.identity)))
    with ThreadPoolExecutor(3) as pool:
        opened = list(pool.map(lambda _: open_embedder("text", None, stored), range(3)))
    assert all(each.model is opened[0].model and each.identity == sentences.identity for each in opened)


def test_a_copy_of_the_files_stands_for_the_hubs_model_and_the_reverse(exported, model_copy):
    assert open_embedder("text", model_copy, exported.identity).identity == exported.identity
    copied = open_embedder("text", model_copy).identity
    assert copied.name == str(model_copy.resolve()) and copied.commit is None
    assert open_embedder("text", None, copied).identity == copied
    assert open_embedder("text", exported.identity.name, copied).identity == copied


def test_another_embedder_is_refused(exported, model_copy):
    (model_copy / "sentence_bert_config.json").write_text('{"max_seq_length": 8}')
    for other in (model_copy, lambda texts: [[1.0] * 384 for _ in texts]):
        with pytest.raises(
            ValueError, match=r"fitted with Xenova/all-MiniLM-L6-v2 \(revision .* other vectors"
        ):
            open_embedder("text", other, exported.identity)


def test_a_folder_that_has_gone_is_named(tmp_path):
    expected = Identity(str(tmp_path / "gone"), "sha256:" + "0" * 32, 384)
    with pytest.raises(ValueError, match="gone, which is not there"):
        open_embedder("text", None, expected)


@pytest.mark.parametrize(
    ("source", "message"), [(3, "must be a hub name"), ("", "must be a hub name"), ("./no", "not a folder")]
)
def test_a_source_that_is_none_of_the_three_is_refused(source, message):
    with pytest.raises(ValueError, match=message):
        open_embedder("text", source)


def test_pickled_and_damaged_weights_are_refused(model_copy):
    for weights in model_copy.glob("onnx/*"):
        weights.unlink()
    (model_copy / "pytorch_model.bin").write_bytes(b"a pickle")
    with pytest.raises(ValueError, match=r"has no onnx/model\.onnx"):
        open_embedder("text", model_copy)
    (model_copy / "model.onnx").write_bytes(b"not a network")
    with pytest.raises(ValueError, match="cannot be used"):
        open_embedder("text", model_copy)


@pytest.mark.parametrize(
    ("medium", "module", "extra"), [("text", "tokenizers", "text"), ("image", "torch", "images")]
)
def test_a_missing_extra_is_named(monkeypatch, medium, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=rf"needs {module}: pip install 'twisard\[{extra}\]'$"):
        open_embedder(medium, "nobody/nothing")


def test_onnx_runtime_is_asked_for_only_by_a_model_that_needs_it(monkeypatch, model_copy):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ValueError, match=r"needs onnxruntime: pip install 'twisard\[text\]'$"):
        open_embedder("text", model_copy)
