"""A hub that misbehaves, played by a server on loopback."""

import http.server
import subprocess
import sys
import threading

import pytest

import tiny
from tokenizer_diagnostics import DiagnosisError, diagnose, trace
from tokenizer_probe.original.loaders import pretrained

REVISION = "0" * 40
ASKED = []


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        ASKED.append((self.path, self.headers["Authorization"]))
        is_down = self.path.startswith("/down/")
        self.send_response(503 if is_down else 429 if self.path.startswith("/busy/") else 401)
        self.send_header("X-Error-Message", "" if is_down else "Invalid credentials in Authorization header")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        patch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        patch.setenv("HF_HUB_CACHE", str(folder))
        patch.setenv("HF_TOKEN", "hf_outdated")
        patch.delenv("HF_HUB_OFFLINE", raising=False)
        yield folder
        server.shutdown()


def test_a_cached_model_is_diagnosed_while_the_hub_is_down(cache, here):
    tiny.save(tiny.byte_level(), cache / "models--down--cached/snapshots" / REVISION)
    (cache / "models--down--cached/refs").mkdir()
    (cache / "models--down--cached/refs/main").write_text(REVISION)
    report = diagnose("down/cached", texts=["owl"], use_fast=False, **here)
    assert report.status == "match"
    assert "the cached copy" in " ".join(report.notes) and "use_fast=false had no effect" in " ".join(report.notes)


@pytest.mark.parametrize(("model", "says"), [("down/absent", "Pass a local folder"), ("up/any", "Correct HF_TOKEN")])
def test_a_model_that_cannot_be_fetched_says_what_to_do(cache, here, model, says):
    with pytest.raises(DiagnosisError, match=says):
        diagnose(model, **here)


def test_a_revision_is_the_one_that_is_asked_for_and_loaded(cache, here):
    model = cache / "models--down--two"
    (model / "refs").mkdir(parents=True)
    for name, commit, merges in (("main", REVISION, ()), ("v2", "1" * 40, (("o", "w"),))):
        tiny.save(tiny.byte_level(merges=merges), model / "snapshots" / commit)
        (model / "refs" / name).write_text(commit)
    stages = trace("down/two", text="ow", revision="v2", **here).stages
    assert [len(each.original) for each in stages if each.stage == "model"] == [1]
    assert ("/down/two/resolve/v2/tokenizer_config.json", "Bearer hf_outdated") in ASKED
    with pytest.raises(DiagnosisError, match="revision is for a hub id"):
        diagnose(str(model / "snapshots" / REVISION), revision="v2", **here)


def test_a_rate_limit_is_no_outage(cache):
    probe = f"from {pretrained.__name__} import hub_is_down as down; print(down('busy/a', None), down('down/a', None))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).split() == ["False", "True"]
