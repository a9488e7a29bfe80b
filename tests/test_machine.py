"""The machine's errors blame nobody, and are neither stored nor remembered."""

import errno

import pytest

from clients import remote
from tiny import byte_level, edit, planted, save
from tokenizer_diagnostics import diagnose, survey

# What happens in the converter for as long as the file `trouble` exists.
TROUBLES = {
    "no space": ("raise OSError(28, os.strerror(28))", "No space left"),
    "no permission, as Rust says it": ("raise Exception('Permission denied (os error 13)')", "Permission denied"),
    "no memory, as C++ says it": ("raise RuntimeError('std::bad_alloc')", "memory limit"),
    "a graph cannot be saved": ("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))", "machine"),
    "killed every time": ("os.kill(os.getpid(), 9)", "SIGKILL"),
}


@pytest.fixture
def trouble(tmp_path, monkeypatch):
    """A file of code that the converter runs. Writing or deleting it is no edit to the converter."""
    file, start = tmp_path / "trouble", "    def tokenization_model(self) -> None:\n"
    runs = f"        import os; os.path.exists({str(file)!r}) and exec(open({str(file)!r}).read())\n"
    edit(planted(monkeypatch, tmp_path / "scratch") / "hf_parser.py", start, start + runs)
    return file


@pytest.mark.parametrize(("code", "said"), TROUBLES.values(), ids=TROUBLES)
def test_the_converter_is_not_blamed_for_the_machine(code, said, trouble, tmp_path, here):
    trouble.write_text(code)
    report = diagnose(save(byte_level(), tmp_path / "model"), texts=["an owl"], **here)
    assert (report.status, report.findings) == ("inconclusive", []) and said in report.description


def test_a_survey_tries_the_model_again_once_there_is_space(trouble, tmp_path, here):
    arguments = {"models": [save(byte_level(), tmp_path / "model")], "output": str(tmp_path / "out"), "jobs": 1, **here}
    trouble.write_text(TROUBLES["no space"][0])
    full = survey(**arguments)
    assert not full.causes and full.exit_code() == 2 and "No space left" in full.models[0].reason
    trouble.unlink()
    assert survey(**arguments).models[0].status == "match"


def test_the_original_is_not_blamed_for_the_machine(tmp_path, here):
    folder = remote(tmp_path, on_encode=f"raise OSError({errno.EACCES}, 'in the words of another language')")
    report = diagnose(folder, texts=["an owl"], trust_remote_code=True, **here)
    assert (report.status, report.findings) == ("inconclusive", []) and "This machine" in report.description
