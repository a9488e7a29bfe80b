"""Runs every tool and the server of an installed tokenizer-diagnostics, and what Windows does differently.

python tests/smoke.py [CHECK ...]

It needs nothing but the product, and runs on any platform. `.ci/windows` runs it under Wine.
"""

import io
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
import traceback
from pathlib import Path

import anyio
import psutil
from mcp import Client, StdioServerParameters
from tokenizers import normalizers

from tiny import byte_level, save
from tokenizer_diagnostics.workers.child import QUIET
from tokenizer_probe.support.wording import shell_command

os.environ.update(QUIET)
COMMAND = str(Path(sysconfig.get_path("scripts"), "tokenizer-diagnostics"))
PATIENCE = 900
_CHECKER = "from openvino_tokenizers.cli_tools.main import main; main()"


class Project:
    """A model that has learned to write "~" as "-" since it was exported, in a folder with an awkward name."""

    def __init__(self, root):
        self.folder, self.temporary = root / "José & 山", root / "José's temporary files"
        self.temporary.mkdir()
        self.variables = dict(os.environ) | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.temporary))
        # Saving a report makes a key, which must not be the real user's.
        self.variables |= dict.fromkeys(("XDG_STATE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"), str(root / "state"))
        self.model = save(byte_level(normalizer=normalizers.Replace("~", "-")), self.folder / "model")
        self.export = str(self.folder / "export")
        self.stale = (self.model, "--exported", self.export)
        export(save(byte_level(), self.folder / "older"), Path(self.export))

    def start(self, *arguments, **variables):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([COMMAND, *arguments], cwd=self.folder, env=self.variables | variables, **pipes)

    def run(self, *arguments, given=b"", **variables):
        """The exit code, and all that was printed, which must be UTF-8."""
        process = self.start(*arguments, **variables)
        printed = b"".join(process.communicate(given, PATIENCE)).decode()
        return process.returncode, printed

    def on_importing_openvino(self, code):
        """A folder for PYTHONPATH. The worker and its engine then run this code as they start."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        (folder / "openvino.py").write_text(code, encoding="utf-8")
        return str(folder)

    def check_nothing_is_left(self):
        wait_until(lambda: not any(self.temporary.iterdir()), lambda: f"left: {list(self.temporary.rglob('*'))}")


def export(model, folder):
    import openvino
    from openvino_tokenizers import convert_tokenizer
    from transformers import AutoTokenizer

    graphs = convert_tokenizer(AutoTokenizer.from_pretrained(model), with_detokenizer=True)
    for graph, name in zip(graphs, ("openvino_tokenizer.xml", "openvino_detokenizer.xml"), strict=True):
        openvino.save_model(graph, folder / name)


def wait_until(holds, complaint):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline, complaint()
        time.sleep(0.2)


def a_tilde_stays_a_tilde_and_output_is_utf8(project):
    code, printed = project.run("diagnose", *project.stale, "--text", "~")
    assert code == 1 and "José & 山" in printed, printed
    project.check_nothing_is_left()


def a_checker_that_died_is_not_believed(project):
    """It dies on Windows' pipes, and passes elsewhere. PowerShell would save what it printed as UTF-16."""
    checker = [sys.executable, "-c", _CHECKER, "check", "model"]
    streams = {"input": b"", "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    log = subprocess.run(checker, cwd=project.folder, **streams).stdout
    given = log.decode(errors="replace").encode("utf-16")
    _, printed = project.run("diagnose", *project.stale, "--checker-output", "-", "--json", given=given)
    assert printed.startswith("{") and json.loads(printed)["status"] != "match", (log, printed)


def rows_come_from_standard_input(project):
    code, printed = project.run("audit", *project.stale, "--data", "-", "--json", given="é ~\r\nowl\r\n".encode())
    assert code == 1 and '"rows":2' in printed, printed


def a_refused_table_leaves_nothing(project):
    (project.folder / "rows.csv").write_bytes(b"id,text\r\n1,owl\r\n")
    code, printed = project.run("audit", project.model, "--data", "rows.csv", "--column", "absent")
    assert code == 2 and "absent" in printed and "WinError" not in printed, printed
    project.check_nothing_is_left()


def a_printed_command_can_be_pasted(_):
    words = ["two words", "", "it's", 'say "a & b"', "a|b>c^", "%PATH%", "$(x)", "C:\\a b\\", '\\"', "~", "José"]
    command = shell_command([sys.executable, "-c", "import sys; print(ascii(sys.argv[1:]))", *words])
    done = subprocess.run(command, shell=True, input="", capture_output=True, text=True)
    assert done.stdout.strip() == ascii(words), (command, done.stdout, done.stderr)


def a_crash_is_named(project):
    crashing = project.on_importing_openvino("import faulthandler; faulthandler._read_null()")
    _, printed = project.run("inspect-maps", PYTHONPATH=crashing)
    assert "access violation" in printed or "SIGSEGV" in printed, printed


def memory_is_limited(project):
    greedy = project.on_importing_openvino(
        "import os, time\ntry:\n    held = b'x' * 2**29\n    time.sleep(40)\n"
        "except MemoryError:\n    print('MemoryError', flush=True)\nos._exit(1)"
    )
    _, printed = project.run("inspect-maps", PYTHONPATH=greedy, TOKENIZER_DIAGNOSTICS_MEMORY_MB="400")
    assert "our memory limit" in printed or "MemoryError" in printed, printed


def processor_time_is_limited(_):
    from tokenizer_probe.engine import timer

    code = (
        "import time; from tokenizer_probe.engine import timer; timer.allow(0.5); time.sleep(1); print(1, flush=True)"
    )
    done = subprocess.run([sys.executable, "-c", f"{code}\nwhile 1: 0"], input=b"", capture_output=True, timeout=60)
    assert (done.returncode, done.stdout.strip()) == (timer.RAN_OUT, b"1"), done


def nothing_outlives_a_killed_command(project):
    stuck = project.on_importing_openvino("import os, time; open(f'{os.getpid()}.pid', 'w').close(); time.sleep(600)")
    command = project.start("inspect-maps", PYTHONPATH=stuck)
    wait_until(lambda: len(list(project.folder.glob("*.pid"))) == 2, lambda: "no worker and engine started")
    children = [psutil.Process(int(file.stem)) for file in project.folder.glob("*.pid")]
    command.kill()
    wait_until(lambda: not any(map(is_alive, children)), lambda: f"alive: {children}")
    project.check_nothing_is_left()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def the_server_runs_every_tool(project):
    # On Windows' build machines, and under Wine, the checkout is on another drive than the temporary folder.
    with tempfile.TemporaryDirectory(dir=Path(__file__).parent) as elsewhere:
        anyio.run(_serve, project, str(Path(elsewhere, "report.json")))
    project.check_nothing_is_left()


async def _serve(project, report):
    server = StdioServerParameters(command=COMMAND, args=["serve"], env=project.variables, cwd=project.folder)
    async with Client(server) as client:
        unused = {tool.name for tool in (await client.list_tools()).tools}

        async def call(tool, **arguments):
            limit = {} if tool == "discover_venv" else {"time_budget": PATIENCE}
            result = await client.call_tool(tool, arguments | limit)
            assert not result.is_error, (tool, result.content)
            unused.discard(tool)
            return result.structured_content

        await _use_the_tools(call, project, report)
    assert not unused, unused


async def _use_the_tools(call, project, report):
    def expect(result, field, value):
        assert result[field] == value, (field, result)

    model, stale = {"model_id": project.model}, {"model_id": project.model, "exported": project.export}
    expect(await call("discover_venv"), "venvs", [])
    assert "Replace" in str(await call("inspect_maps", **model))
    assert "Replace" in str(await call("check_normalization", **model, texts=["a~"]))
    expect(await call("diagnose", **stale, texts=["山~"], save_to=report), "status", "diverges")
    assert (await call("trace", **stale, text="a~"))["diverges_at"]
    (project.folder / "rows.txt").write_text("an owl\na ~\n", encoding="utf-8")
    expect(await call("audit", **stale, data="rows.txt"), "rows", 2)
    await call("generate_reproducer", report=report, save_to="reproducer.py")
    script = subprocess.run([sys.executable, project.folder / "reproducer.py"], input=b"", capture_output=True)
    assert script.returncode == 1 and script.stdout and b"Traceback" not in script.stderr, script

    # The warm worker has read this export, and must not keep it locked.
    export(project.model, Path(project.export))
    expect(await call("verify_fix", report=report), "fixed", True)
    export(str(project.folder / "older"), Path(project.export))

    await call("repair", **stale, output="repaired")
    expect(await call("diagnose", **model, exported="repaired", texts=["a~"]), "status", "match")
    surveyed = await call("survey", models=[project.model], output="survey", jobs=1)
    assert surveyed["models"][0]["status"] in ("match", "diverges"), surveyed


def a_pipeline_runs_and_a_whole_export_is_mended(project):
    from tiny_models import DONE, END, generator

    endless = str(generator(project.folder / "chat", stop=END))
    code, printed = project.run("diagnose", endless, "--text", "an owl")
    assert code == 1 and "stop-id-missing" in printed and "LLMPipeline was run" in printed, printed
    code, printed = project.run("repair", endless, "--output", "stopping")
    assert code == 0, printed
    assert DONE in json.loads((project.folder / "stopping/generation_config.json").read_bytes())["eos_token_id"]
    assert (project.folder / "stopping/openvino_model.bin").is_file()
    project.check_nothing_is_left()


def an_error_is_reproduced(project):
    program = [sys.executable, "-c", "import openvino; openvino.Core().read_model('export/openvino_tokenizer.xml')"]
    error = subprocess.run(program, cwd=project.folder, input=b"", capture_output=True).stderr
    code, printed = project.run("diagnose", "older", "--exported", "export", "--text", "a", "--error", "-", given=error)
    assert code == 1 and "import openvino_tokenizers" in printed, printed


def a_sentencepiece_file_is_read_from_any_folder(project):
    import sentencepiece

    trained, texts = io.BytesIO(), iter(["an owl was on a wall", "no owl saw a swan"])
    settings = {"vocab_size": 20, "hard_vocab_limit": False, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=texts, model_writer=trained, **settings)
    (project.folder / "pieces.model").write_bytes(trained.getvalue())
    code, printed = project.run("diagnose", "pieces.model", "--text", "an owl")
    assert code == 0, printed


CHECKS = (
    a_tilde_stays_a_tilde_and_output_is_utf8,
    a_checker_that_died_is_not_believed,
    rows_come_from_standard_input,
    a_refused_table_leaves_nothing,
    a_sentencepiece_file_is_read_from_any_folder,
    a_pipeline_runs_and_a_whole_export_is_mended,
    an_error_is_reproduced,
    a_printed_command_can_be_pasted,
    a_crash_is_named,
    memory_is_limited,
    processor_time_is_limited,
    nothing_outlives_a_killed_command,
    the_server_runs_every_tool,
)


def main(names):
    sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
    by_name, failed = {check.__name__: check for check in CHECKS}, 0
    with tempfile.TemporaryDirectory() as root:
        project = Project(Path(root))
        for name in names or by_name:
            start, verdict = time.monotonic(), "passed"
            try:
                by_name[name](project)
            except Exception:
                traceback.print_exc(file=sys.stdout)
                failed, verdict = failed + 1, "FAILED"
            print(f"{verdict}: {name} ({time.monotonic() - start:.0f} s)")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
