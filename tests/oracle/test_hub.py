"""The hub client, against a mock hub and a mock file store on loopback."""

import hashlib
import json
import os
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import hf_hub_download

COMMIT = "0123456789abcdef0123456789abcdef01234567"
SHARD = "model-2.safetensors"


def tiny_model():
    """A GPT-2 in two shards."""
    shapes = {"wte.weight": (500, 8), "wpe.weight": (16, 8)}
    for norm in ("h.0.ln_1", "h.0.ln_2", "ln_f"):
        shapes |= {f"{norm}.weight": (8,), f"{norm}.bias": (8,)}
    sizes = {
        "attn.c_attn": (8, 24),
        "attn.c_proj": (8, 8),
        "mlp.c_fc": (8, 32),
        "mlp.c_proj": (32, 8),
    }
    for name, shape in sizes.items():
        shapes |= {f"h.0.{name}.weight": shape, f"h.0.{name}.bias": shape[1:]}
    rng = np.random.default_rng(0)
    homes = {name: SHARD if name == "wte.weight" else "model-1.safetensors" for name in shapes}
    files = {
        file: safetensors.numpy.save(
            {n: rng.standard_normal(s, np.float32) for n, s in shapes.items() if homes[n] == file}
        )
        for file in sorted(set(homes.values()))
    }
    config = {"model_type": "gpt2", "vocab_size": 500, "n_embd": 8, "n_head": 2, "n_layer": 1}
    files["config.json"] = json.dumps(config | {"n_positions": 16}).encode()
    files["model.safetensors.index.json"] = json.dumps({"weight_map": homes}).encode()
    return files


class Handler(BaseHTTPRequestHandler):
    """Serves small files itself, and sends those of weights to the store, as the hub does."""

    def log_message(self, *_):
        pass

    def answer(self, status, headers=(), body=b"", cut=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if cut else body)

    def do_GET(self):
        hub, name = self.server.hub, self.path.split("/")[-1]
        is_store = self.server is hub.store
        hub.log.append((is_store, self.command, name, self.headers))
        if self.path.startswith("/old/name/"):
            return self.answer(307, {"Location": self.path.replace("/old/name/", "/me/tiny/")})
        if self.path.startswith("/me/gated/"):
            return self.answer(401, {"X-Error-Code": "GatedRepo"})
        if not is_store and not self.path.startswith("/me/tiny/resolve/"):
            return self.answer(401, {"X-Error-Code": "RepoNotFound"})
        if name not in hub.files:
            return self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        body = hub.files[name]
        if is_store:
            return self.send_weights(
                body, hub.faults.pop(0) if name == SHARD and hub.faults else ""
            )
        if not name.endswith(".safetensors"):
            etag = hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()
            return self.answer(200, {"X-Repo-Commit": COMMIT, "ETag": f'W/"{etag}"'}, body)
        linked = {
            "X-Linked-Etag": f'"{hashlib.sha256(body).hexdigest()}"',
            "X-Linked-Size": len(body),
        }
        store = f"http://127.0.0.1:{hub.store.server_port}/{name}"
        return self.answer(302, {"X-Repo-Commit": COMMIT, "Location": store, **linked})

    do_HEAD = do_GET

    def send_weights(self, body, fault):
        if fault.isdigit():
            return self.answer(int(fault), body=b"an error page")
        first = 0 if fault == "no-range" else int(self.headers.get("Range", "bytes=0-")[6:-1])
        rest = body[first:][::-1] if fault == "damage" else body[first:]
        return self.answer(206 if first else 200, body=rest, cut=fault == "cut")


class Hub:
    def __init__(self, milane, home):
        self.milane, self.files, self.faults, self.log = milane, tiny_model(), [], []
        self.front, self.store = (ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
        for server in (self.front, self.store):
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.cache = home / "hub"
        self.repository = self.cache / "models--me--tiny"
        self.env = dict.fromkeys([name for name in os.environ if name.startswith("HF_")], "") | {
            "HF_HOME": str(home),
            "HF_ENDPOINT": f"http://127.0.0.1:{self.front.server_port}/",
            "no_proxy": "127.0.0.1",
        }

    def words(self, model="me/tiny"):
        return ["generate", model, "--tokens", "1,2", "--max-tokens", "3", "--device", "cpu"]

    def run(self, model="me/tiny", status=0, **env):
        return self.milane(*self.words(model), status=status, env=self.env | env)

    def ranges(self):
        return [h["Range"] for store, _, name, h in self.log if store and name == SHARD]

    def assert_whole(self):
        for name, body in self.files.items():
            assert (self.repository / "snapshots" / COMMIT / name).read_bytes() == body
        assert not list(self.repository.rglob("*.incomplete"))


@pytest.fixture
def hub(milane, tmp_path):
    hub = Hub(milane, tmp_path)
    yield hub
    for server in (hub.front, hub.store):
        server.shutdown()
        server.server_close()


@pytest.fixture
def dead_endpoint():
    """A port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_shares_the_standard_cache(hub, dead_endpoint):
    first = hub.run()
    assert f"downloading {SHARD}" in first.stderr
    hub.assert_whole()
    found = hf_hub_download("me/tiny", SHARD, cache_dir=hub.cache, local_files_only=True)
    assert os.path.islink(found)

    hub.log.clear()
    assert hub.run().stdout == first.stdout
    assert hub.run(HF_HUB_OFFLINE="1").stdout == first.stdout
    assert hub.run(HF_ENDPOINT=dead_endpoint).stdout == first.stdout
    assert [entry[1:3] for entry in hub.log] == [("HEAD", "config.json")]


def test_the_token_stays_on_the_hub(hub):
    hub.run("old/name", HF_TOKEN="made-up")
    sent = {(is_store, headers["Authorization"]) for is_store, _, _, headers in hub.log}
    assert sent == {(False, "Bearer made-up"), (True, None)}


def test_retries_and_resumes(hub):
    hub.faults = ["cut", "503", "no-range"]
    hub.run()
    half = f"bytes={len(hub.files[SHARD]) // 2}-"
    assert hub.ranges() == [None, half, half]
    hub.assert_whole()


def test_an_interrupted_download_leaves_no_broken_entry(hub):
    hub.faults = ["cut", "403"]
    assert "the next run resumes" in hub.run(status=2).stderr
    assert not os.path.lexists(hub.repository / "snapshots" / COMMIT / SHARD)
    assert "HF_HUB_OFFLINE is set" in hub.run(status=2, HF_HUB_OFFLINE="1").stderr
    hub.run()
    assert hub.ranges()[-1] == f"bytes={len(hub.files[SHARD]) // 2}-"
    hub.assert_whole()


def test_damage_is_never_kept(hub):
    hub.faults = ["damage"] * 3
    assert "checksum" in hub.run(status=2).stderr
    assert not os.path.lexists(hub.repository / "snapshots" / COMMIT / SHARD)
    hub.run()
    hub.assert_whole()


def test_processes_take_turns(hub):
    hub.faults = ["cut"]
    words, env = [hub.milane.path, *hub.words()], os.environ | hub.env
    runs = [subprocess.Popen(words, env=env, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert len(hub.ranges()) == 2
    hub.assert_whole()


def test_names_the_cause(hub, dead_endpoint):
    assert "is gated" in hub.run("me/gated", status=2).stderr
    assert "neither a folder nor a model" in hub.run("me/absent", status=2).stderr
    assert "neither a folder nor a hub name" in hub.run("../absent", status=2).stderr
    assert "cannot be reached" in hub.run(status=2, HF_ENDPOINT=dead_endpoint).stderr
    hub.files["model.safetensors.index.json"] = b'{"weight_map": {"a": "../../x"}}'
    assert "no file of the model" in hub.run(status=2).stderr
