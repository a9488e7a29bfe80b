import atexit
import json
import os
import shutil
import sys
import tempfile
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

import replace_bugs
from tokenizer_diagnostics.diagnosing import kept_graphs, small_tokenizers
from tokenizer_diagnostics.inputs import real_text
from tokenizer_diagnostics.workers.child import QUIET
from tokenizer_diagnostics.workers.keeper import KEEPER
from tokenizer_diagnostics_server import cli

os.environ.update(QUIET)
# Saving a report makes a key, which must not be the real user's.
os.environ["XDG_STATE_HOME"] = tempfile.mkdtemp(prefix="state-")
atexit.register(shutil.rmtree, os.environ["XDG_STATE_HOME"], ignore_errors=True)
# Nor may it keep graphs in their cache. XDG_CACHE_HOME would move the hub's too.
_GRAPHS = os.path.join(os.environ["XDG_STATE_HOME"], "graphs")
kept_graphs.folder = lambda: _GRAPHS
os.environ["PYTHONPATH"] = replace_bugs.plant()
# It saves each test the imports. The command and the server, which the tests also start, keep the default.
KEEPER.reuses_workers = True
# A few languages are enough for tiny tokenizers.
DEFAULT_SPEAKERS, real_text._MANY_SPEAKERS = real_text._MANY_SPEAKERS, 400_000_000
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


# They take most of the time of saving and verifying a report. test_verify.py switches them on again, and a command or
# a server in a process of its own has them, as it has every language and fresh workers.
SMALL_TOKENIZERS, small_tokenizers._tokenizers = small_tokenizers._tokenizers, lambda call, findings, deadline: {}


@pytest.fixture(scope="module", autouse=True)
def other_environments_keep_their_own_converter(request):
    """PYTHONPATH would hide theirs. In a module that makes some, a test that needs the Replace faults plants them."""
    with pytest.MonkeyPatch.context() as patch:
        # These two make only environments of the installed release.
        if hasattr(request.module, "venvs") and request.module.__name__ not in ("test_packaging", "test_repair"):
            patch.delenv("PYTHONPATH")
        yield


@pytest.fixture(scope="session")
def here(tmp_path_factory):
    """Arguments that diagnose the session's converter (see replace_bugs.py), from an empty workspace."""
    return {"venv": sys.executable, "workspace": str(tmp_path_factory.mktemp("workspace"))}


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """The command, in this process and the test's folder. Gives the exit code, the error, and the result's fields."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tokenizer-diagnostics", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        printed = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code, error=printed.err, **json.loads(printed.out or "{}"))

    return run


# The pure rules, and one real call of each main tool.
QUICK = ("test_core", "test_each_tool", "test_rows", "test_formats", "test_signatures")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.module.__name__ in QUICK or item.originalname == "test_it_opens_whole":
            item.add_marker(pytest.mark.quick)
