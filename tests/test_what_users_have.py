"""Exports as people come by them: on the hub, without the original's files, or inside an image pipeline."""

import hashlib
import http.server
import json
import shutil
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

import openvino_genai
import pytest

from tiny_models import DONE, END, generator, text_encoder
from tokenizer_diagnostics import DiagnosisError, audit, diagnose, repair, survey, verify_fix
from tokenizer_probe.records.comparing import Change, Delta
from tokenizer_probe.repairing.harm import Harm

TEXT = "an owl at dusk"
COMMIT = "c" * 40


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves each folder of `root` as a repository. Those of the owner `unlisted` cannot be listed."""

    root, asked = None, []

    def do_GET(self):
        body = self.do_HEAD()
        self.wfile.write(body)

    def do_HEAD(self):
        path = urlsplit(self.path).path
        self.asked.append(path)
        body = self.content_of(path.strip("/").split("/"))
        self.send_response(404 if body is None else 200)
        self.send_header("X-Repo-Commit", COMMIT)
        if body is None:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("ETag", f'"{hashlib.sha256(body or b"").hexdigest()}"')
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        return body or b""

    def content_of(self, parts):
        if parts[0] != "api":
            file = self.root.joinpath(parts[1], *parts[4:])
            return file.read_bytes() if file.is_file() else None
        folder = self.root / parts[3]
        if parts[2] == "unlisted" or "tree" in parts or not folder.is_dir():
            return None
        files = [{"rfilename": each.relative_to(folder).as_posix()} for each in folder.rglob("*") if each.is_file()]
        return json.dumps({"id": "/".join(parts[2:4]), "sha": COMMIT, "siblings": files}).encode()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    Hub.root = tmp_path_factory.mktemp("hub")
    for name, stop in (("sound", DONE), ("endless", END)):
        generator(Hub.root / "made" / name, stop=stop).rename(Hub.root / name)
        (Hub.root / name / "README.md").write_text("Owls.")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        patch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        patch.setenv("HF_HUB_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("HF_HUB_OFFLINE", raising=False)
        yield Hub
        server.shutdown()


def signatures(report):
    return [finding.signature for finding in report.findings]


def weights_asked_for(hub, repository):
    return [path for path in hub.asked if path.startswith(f"/{repository}/") and path.endswith("model.bin")]


@pytest.mark.parametrize("owner", ["listed", "unlisted"])
def test_a_repository_with_a_tokenizer_graph_is_an_export_and_no_weights_are_fetched(owner, hub, here):
    report = diagnose(f"{owner}/endless", texts=[TEXT], **here)
    assert (report.model_id, signatures(report)) == (f"{owner}/endless", ["export:stop-id-missing"])
    assert any(check.name.startswith("LLMPipeline") and check.inputs for check in report.checked)
    original = hub.root / "made/endless/model"
    assert diagnose(original, exported=f"{owner}/endless", texts=[TEXT], **here).exit_code() == 1
    assert f"/{owner}/endless/resolve/main/openvino_tokenizer.bin" in hub.asked
    assert not weights_asked_for(hub, f"{owner}/endless")


def test_a_survey_tells_a_publisher_which_exports_are_broken(hub, here, tmp_path):
    result = survey(["ours/sound", "ours/endless"], output=tmp_path, jobs=1, **here)
    assert [model.status for model in result.models] == ["match", "diverges"]
    assert not weights_asked_for(hub, "ours/sound")
    assert verify_fix(result.models[1].report).outcome == "unchanged"


def test_repair_fetches_all_that_it_ships(hub, here, tmp_path):
    assert repair("shipped/endless", output=tmp_path, **here).exit_code() == 0
    for name in ("openvino_model.bin", "README.md"):
        assert (tmp_path / name).read_bytes() == (hub.root / "endless" / name).read_bytes()
        assert not (tmp_path / name).is_symlink()
    assert DONE in json.loads((tmp_path / "generation_config.json").read_text())["eos_token_id"]


def test_an_export_that_is_nowhere_is_an_error(hub, here):
    with pytest.raises(DiagnosisError, match="does not exist, and the hub gives no export"):
        diagnose(hub.root / "made/sound/model", exported="listed/absent", **here)


def without_the_original(export, keeps=()):
    for name in {"tokenizer.json", "tokenizer_config.json"} - set(keeps):
        (export / name).unlink()
    return export


@pytest.mark.parametrize("keeps", [(), ["tokenizer_config.json"]])
def test_a_sound_export_without_the_original_is_checked_and_is_never_a_match(keeps, here, tmp_path):
    export = without_the_original(generator(tmp_path), keeps)
    report = diagnose(export, **here)
    assert (report.status, report.findings) == ("inconclusive", []) and "as model_id" in report.description
    assert {"chats", "genai_streamer", "LLMPipeline"} <= {check.name for check in report.checked if check.inputs}
    (tmp_path / "rows.txt").write_text(TEXT)
    with pytest.raises(DiagnosisError, match="without the original's files"):
        audit(export, data=tmp_path / "rows.txt", **here)


@pytest.mark.parametrize(
    ("made", "signature"),
    [
        ({"stop": END}, "export:stop-id-missing"),
        ({"template": None, "stop": END}, "export:template-missing"),
        ({"template": "{{ '\\x41' }}{{ messages[0].content }}<done>"}, "genai:escape:template-construct"),
        ({"side": "right"}, "usage:padding_side:flag-differs"),
    ],
)
def test_a_bad_export_without_the_original_fails(made, signature, here, tmp_path):
    report = diagnose(without_the_original(generator(tmp_path, **made)), **here)
    assert signatures(report) == [signature] and "were not compared" in " ".join(report.notes)


def test_each_tokenizer_of_an_image_pipeline_is_examined_and_mended_in_its_place(here, tmp_path):
    root = tmp_path / "pipeline"
    text_encoder(root)
    shutil.rmtree(root / "model")
    for name in ("tokenizer", "text_encoder"):
        shutil.copytree(root / name, root / f"{name}_2")
    parts = {f"text_encoder{number}": ["transformers", "CLIPTextModel"] for number in ("", "_2")}
    (root / "model_index.json").write_text(json.dumps(parts))
    assert diagnose(root, texts=[TEXT], save_to=tmp_path / "report.json", **here).status == "match"

    for graph in (root / "tokenizer_2").glob("openvino_*"):
        graph.unlink()
    report = diagnose(root, texts=[TEXT], **here)
    assert [(part.subfolder, part.status) for part in report.parts] == [
        ("tokenizer", "match"),
        ("tokenizer_2", "error"),
    ]
    assert report.exit_code() == 2 and "tokenizer_2 has no tokenizer graph" in report.description
    assert not verify_fix(tmp_path / "report.json").fixed

    result = repair(root, output=tmp_path / "mended", **here)
    assert result.exit_code() == 0 and Path(tmp_path, "mended/text_encoder_2/openvino_model.bin").is_file()
    assert openvino_genai.Tokenizer(tmp_path / "mended/tokenizer_2").encode("owl").input_ids.shape[1] == 3
    assert diagnose(tmp_path / "mended", texts=[TEXT], venv=sys.executable).status == "match"


@pytest.mark.parametrize(
    ("mended", "real", "passes"),
    [(10, {99}, True), (9, {99}, False), (1000, {0}, False), (1000, None, False)],
)
def test_only_a_made_up_input_may_break_and_only_where_far_more_is_mended(mended, real, passes):
    broke, better = (Change("inputs", "plain", keys=frozenset(keys)) for keys in ([0], range(100, 100 + mended)))
    assert Harm(Delta([broke], [better]), []).verdict(real).passed == passes
    assert not Harm(Delta([broke, Change("folder", "plain")], [better]), []).verdict(real).passed
