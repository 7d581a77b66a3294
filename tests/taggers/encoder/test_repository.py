"""Encoders on a stand-in for the hub, which can change a branch and go down."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product

import pytest

from seqrisk import InputError
from seqrisk.taggers.encoder.frozen import full_name, open_encoder, reopen_encoder

FIRST, SECOND = "a" * 40, "b" * 40
FILES = ("config.json", "model.onnx", "tokenizer.json")


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests += 1
        revision, _, file = self.path.partition("/resolve/")[2].partition("/")
        commit = self.server.branches.get(revision, revision)
        self.body = f"{file} at {commit}".encode()
        is_known = self.path.startswith("/us/model/") and commit in (FIRST, SECOND)
        self.send_response(
            503 if self.server.is_down else 200 if is_known and file in FILES else 404
        )
        if is_known and not self.server.is_down:
            self.send_header("X-Repo-Commit", commit)
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("ETag", hashlib.sha1(self.body).hexdigest())
        self.send_header("Content-Length", len(self.body))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body)

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    downloads = pytest.importorskip("huggingface_hub.file_download")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.branches, server.is_down, server.requests = {"main": FIRST, "new": SECOND}, False, 0
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        settings = {"ENDPOINT": address, "HUGGINGFACE_CO_URL_TEMPLATE": template}
        settings |= {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": False}
        for module, (name, value) in product([constants, downloads], settings.items()):
            monkeypatch.setattr(module, name, value, raising=False)  # Old versions hold copies.
        assert downloads.hf_hub_url("us/model", "file").startswith(address)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
    open_encoder.cache_clear()


def test_the_recorded_commit_is_loaded_after_an_upstream_edit(hub):
    first = open_encoder(name := full_name("us/model"))
    assert (name, full_name("us/model@new")) == (f"us/model@{FIRST}", f"us/model@{SECOND}")
    hub.branches["main"] = SECOND
    open_encoder.cache_clear()
    assert open_encoder("us/model").fingerprint != first.fingerprint
    for stored in name, "us/model":  # Release 0.2 recorded no commit.
        assert reopen_encoder(stored, "onnx", first.fingerprint).name == name


def test_what_was_downloaded_opens_during_an_outage(hub):
    before = open_encoder(full_name("us/model"))
    open_encoder.cache_clear()
    hub.is_down = True
    assert open_encoder(full_name("us/model")).fingerprint == before.fingerprint


@pytest.mark.parametrize("name", ["us/model", f"us/model@{FIRST}"])
def test_an_outage_is_reported_as_such_without_retries(hub, name):
    hub.is_down = True
    with pytest.raises(InputError, match="the Hugging Face hub cannot be reached"):
        open_encoder(full_name(name))
    assert hub.requests <= 2


@pytest.mark.parametrize("name", ["us/other", "us/model@unknown"])
def test_a_wrong_name_is_no_outage(hub, name):
    with pytest.raises(InputError, match="check the name and revision"):
        full_name(name)
