"""The folder that `repair` writes is the whole export, shares nothing with it, and outlasts a kill."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import clients
from test_folder import GENERATING, export
from tiny import byte_level, save
from tokenizer_diagnostics import DiagnosisError, repair
from tokenizer_diagnostics.deploying import Deployment
from tokenizer_diagnostics.workers.monitor import Monitor, monitored
from tokenizer_probe.records import Setup

LIST = ".tokenizer-diagnostics.json"
WEIGHTS = "openvino_model.bin"
# What `repair` does once it has its files, in a process that signals itself before its nth rename or at its first word.
INTERRUPTED = """
import itertools, os, sys
from pathlib import Path
from tokenizer_diagnostics.deploying import Deployment
from tokenizer_diagnostics.workers.monitor import Monitor, monitored
from tokenizer_probe.records import Setup

old, new, made = map(Path, sys.argv[1:4])
when, signal, renames = sys.argv[4], int(sys.argv[5]), itertools.count()

def interrupt(now):
    if now == when:
        os.kill(os.getpid(), signal)

sys.addaudithook(lambda event, _: event == "os.rename" and interrupt(str(next(renames))))
with monitored(Monitor(lambda message: interrupt(message.split()[0]))):
    setup = Setup("pretrained", {}, exported=str(old / "openvino_tokenizer.xml"))
    Deployment(new, setup).write(made, sorted(os.listdir(made)))
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save(byte_level(), tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def stock(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    files = {"openvino_model.xml": GENERATING, "generation_config.json": {"top_k": 3}}
    export(model, folder, "left", files)
    (folder / WEIGHTS).write_bytes(os.urandom(9 * 2**20))
    return folder


@pytest.fixture
def old(stock, tmp_path):
    return shutil.copytree(stock, tmp_path / "old")


@pytest.fixture
def new(tmp_path):
    return tmp_path / "new"


@pytest.fixture
def made(tmp_path):
    write(tmp_path / "made", {"openvino_tokenizer.xml": "mended", "generation_config.json": "mended"})
    return tmp_path / "made"


@pytest.fixture
def can_clone(tmp_path):
    (tmp_path / "probe").write_text("probe")
    cloning = ["cp", "--reflink=always", tmp_path / "probe", tmp_path / "clone"]
    return subprocess.run(cloning, capture_output=True).returncode == 0


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def names(folder):
    return {each.relative_to(folder).as_posix() for each in folder.rglob("*")}


def deployment(old, new):
    """For the cases that a search of the tokenizer would only make slow."""
    return Deployment(new, Setup("pretrained", {}, exported=str(old / "openvino_tokenizer.xml")))


def deploy(old, new, made):
    return deployment(old, new).write(made, sorted(os.listdir(made)))


def interrupted(old, new, made, when, how=signal.SIGKILL):
    return subprocess.Popen([sys.executable, "-c", INTERRUPTED, old, new, made, str(when), str(int(how))])


def drafts_of_0_2_0(folder, files):
    drafts = Path(tempfile.mkdtemp(prefix=".", dir=folder))
    for number, data in enumerate(files):
        (drafts / str(number)).write_bytes(data)
    return drafts


def test_the_whole_export_is_shipped_and_nothing_is_shared(model, old, new, tmp_path, here, can_clone):
    write(tmp_path, {"elsewhere/adapter.json": "{}"})
    write(old, {".env": "secret", ".versions/1": "mine", ".cache/mine": "", "draft/openvino_model.xml": "another"})
    (old / ".env").chmod(0o600)
    (old / "empty").mkdir()
    (old / "adapter").symlink_to(tmp_path / "elsewhere")
    # As in a hub snapshot.
    (old / WEIGHTS).rename(tmp_path / "blob")
    (old / WEIGHTS).symlink_to(tmp_path / "blob")
    whole = names(old) | {"adapter/adapter.json", LIST}
    write(old, {".git/HEAD": "", ".cache/huggingface/download/a.metadata": "", f"draft/{LIST}": "{}"})
    for name, target in {"itself": old, "parent": tmp_path, "output": new, "adapter/back": old}.items():
        (old / name).symlink_to(target)
    os.mkfifo(old / "pipe")
    weights = (old / WEIGHTS).read_bytes()
    drafts_of_0_2_0(old, [weights[:1000]])

    messages = []
    with monitored(Monitor(messages.append)):
        result = repair(model, exported=str(old), output=new, **here)
    (old / WEIGHTS).write_bytes(b"exported again")

    assert (new / WEIGHTS).read_bytes() == weights
    assert names(new) == whole
    assert not any(each.is_symlink() for each in new.rglob("*"))
    assert (new / ".env").stat().st_mode & 0o777 == 0o600
    assert all(f'"{name}"' in " ".join(result.notes) for name in ("itself", "parent", "adapter/back", "pipe"))
    assert can_clone or f"Copying {WEIGHTS}: 100% of 9.4 MB" in messages


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_links_to_the_export_give_way_to_copies(old, new, made, link):
    write(old, {"adapter/adapter.json": "{}", "earlier.bin": "weights"})
    deploy(old, new, made)
    (old / "earlier.bin").rename(old.parent / "blob")
    for name, target in ((WEIGHTS, old / WEIGHTS), ("earlier.bin", old.parent / "blob")):
        times = (new / name).stat()
        (new / name).unlink()
        link(target, new / name)
        os.utime(target, ns=(times.st_atime_ns, times.st_mtime_ns))
    deploy(old, new, made)
    assert not (new / WEIGHTS).samefile(old / WEIGHTS)
    assert not (new / "earlier.bin").samefile(old.parent / "blob")

    shutil.rmtree(new / "adapter")
    (new / "adapter").symlink_to(old / "adapter")
    deploy(old, new, made)
    assert not (new / "adapter/adapter.json").samefile(old / "adapter/adapter.json")


def test_too_little_space_is_an_error_at_once_unless_a_clone_needs_none(model, old, new, made, here, can_clone):
    os.truncate(old / WEIGHTS, 2 * shutil.disk_usage(old).total)
    if can_clone:
        deploy(old, new, made)
        assert (new / WEIGHTS).stat().st_nlink == 1
        return
    # The budget would be blamed if the work had started.
    with pytest.raises(DiagnosisError, match=r"not enough space in .*new.* need .* is free.*another drive"):
        repair(model, exported=str(old), output=new / "inner", time_budget=0.001, **here)
    assert not new.exists()


@pytest.mark.parametrize(
    ("name", "target", "error"),
    [
        ("adapter", "gone", "leads nowhere"),
        ("extra.bin", "extra.bin", "leads nowhere"),
        ("notes.txt", "../new/notes.txt", "link into the output"),
    ],
)
def test_a_link_that_cannot_be_shipped_is_named_at_once(model, old, new, here, name, target, error):
    write(new, {"notes.txt": ""})
    (old / name).symlink_to(target)
    with pytest.raises(DiagnosisError, match=f"{re.escape(name)} .*{error}"):
        repair(model, exported=str(old), output=new, time_budget=0.001, **here)
    assert names(new) == {"notes.txt"}


def test_folders_that_all_link_to_each_other_are_not_copied_for_ever(model, old, new, here):
    for one in range(12):
        (old / str(one)).mkdir()
        for other in range(12):
            (old / str(one) / str(other)).symlink_to(old / str(other))
    with pytest.raises(DiagnosisError, match="Remove the links"):
        repair(model, exported=str(old), output=new, time_budget=0.001, **here)


@pytest.mark.parametrize("name", ["adapter", "adapter/adapter.bin"])
def test_what_cannot_be_read_is_named_at_once(model, old, new, name):
    write(old, {"adapter/adapter.bin": ""})
    (old / name).chmod(0)
    as_anyone = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    arguments = ("repair", model, "--exported", old, "--output", new)
    done = clients.run(*arguments, command=[*as_anyone, *clients.COMMAND])
    (old / name).chmod(0o700)
    assert done.returncode == 2 and f"{old / name} cannot be read" in done.stderr
    assert not new.exists()


def test_an_earlier_repair_inside_the_export_is_left_out_until_it_is_added_to(old, new, made):
    deploy(old, old / "first", made)
    deploy(old, new, made)
    assert not (new / "first").exists()
    write(old, {"first/notes.txt": "mine"})
    deploy(old, new, made)
    assert (new / "first/notes.txt").exists()
    assert not (new / "first" / LIST).exists()


def test_with_no_model_linked_templates_are_shipped_and_the_rest_is_named(old, new, made, tmp_path):
    (old / "openvino_model.xml").unlink()
    write(tmp_path, {"templates/tools.jinja": "", "old/rows.txt": ""})
    (old / "additional_chat_templates").symlink_to(tmp_path / "templates")
    (old / "unrelated").symlink_to("gone")
    deploy(old, new, made)
    assert (new / "additional_chat_templates/tools.jinja").exists()
    (note,) = deployment(old, new).notes
    assert '"rows.txt"' in note.text and '"unrelated"' in note.text and note.is_grave


def test_a_repair_that_was_killed_is_finished_by_the_next_and_only_its_files_are_removed(model, old, new, here):
    write(new, {".versions/1": "mine", ".notes": "mine"})
    (new / ".versions").chmod(0o700)
    mine = names(new)
    kill = "lambda event, given: event == 'os.rename' and 'model.bin' in str(given[1]) and os.kill(os.getpid(), 9)"
    script = f"import os, sys; sys.addaudithook({kill}); from tokenizer_diagnostics_server.cli import main; main()"
    killed = clients.run("repair", model, "--exported", old, "--output", new, command=[sys.executable, "-c", script])
    assert killed.returncode == -signal.SIGKILL
    # The second is of an export that has since been replaced.
    drafts_of_0_2_0(new, [(new / "openvino_tokenizer.xml").read_bytes(), b"weights"])

    repair(model, exported=str(old), output=new, **here)
    assert names(new) == names(old) | mine | {LIST}
    assert (new / WEIGHTS).read_bytes() == (old / WEIGHTS).read_bytes()


@pytest.mark.parametrize("rename", [2, 3, 4])
def test_a_kill_among_the_renames_over_an_earlier_repair_can_be_finished(old, new, made, rename):
    deploy(old, new, made)
    write(made, {"openvino_tokenizer.xml": "mended again", "generation_config.json": "mended again"})
    write(old, {WEIGHTS: "exported again"})
    interrupted(old, new, made, rename).wait()
    deploy(old, new, made)
    assert names(new) == names(old) | {LIST}
    assert (new / "generation_config.json").read_text() == "mended again"
    assert (new / WEIGHTS).read_text() == "exported again"


def test_a_kill_during_the_copy_leaves_nothing_after_the_next_run(old, new, made, can_clone):
    assert interrupted(old, new, made, 0 if can_clone else "Copying").wait() == -signal.SIGKILL
    drafts_of_0_2_0(new, [(old / WEIGHTS).read_bytes()[:1000]])
    deploy(old, new, made)
    assert names(new) == names(old) | {LIST}


def test_a_live_runs_files_are_left_alone(old, new, made, monkeypatch):
    monkeypatch.setattr("tokenizer_diagnostics.deploying.drafts._PATIENCE_SECONDS", 0.1, raising=False)
    live = interrupted(old, new, made, 0, signal.SIGSTOP)
    try:
        os.waitpid(live.pid, os.WUNTRACED)
        with pytest.raises(DiagnosisError, match="Another repair is writing"):
            deploy(old, new, made)
    finally:
        live.send_signal(signal.SIGCONT)
    assert live.wait() == 0
    assert names(new) == names(old) | {LIST}
