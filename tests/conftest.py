import os
import sys

import pytest
from hypothesis import HealthCheck, settings

import replace_bugs
from tokenizer_diagnostics import small_tokenizers
from tokenizer_diagnostics.inputs import real_text
from tokenizer_diagnostics.workers.child import QUIET
from tokenizer_diagnostics.workers.keeper import KEEPER

os.environ.update(QUIET)
os.environ["PYTHONPATH"] = replace_bugs.plant()
# It saves each test the imports. The command and the server, which the tests also start, keep the default.
KEEPER.reuses_workers = True
# A few languages are enough for tiny tokenizers.
DEFAULT_SPEAKERS, real_text._MANY_SPEAKERS = real_text._MANY_SPEAKERS, 400_000_000
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def small_tokenizers_only_where_they_are_tested(request):
    """They take most of the time of saving and verifying a report. The command and the server always try them."""
    with pytest.MonkeyPatch.context() as patch:
        if request.module.__name__ != "test_verify":
            patch.setattr(small_tokenizers, "FAMILIES", {})
        yield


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
