import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from tokenizer_diagnostics import diagnosing
from tokenizer_diagnostics.inputs import real_text
from tokenizer_diagnostics.workers.child import QUIET
from tokenizer_diagnostics.workers.keeper import KEEPER

os.environ.update(QUIET)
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

    def none(call, recorded, plan, seconds_left):
        recorded.family_count = 0
        return {}

    with pytest.MonkeyPatch.context() as patch:
        if request.module.__name__ != "test_verify":
            patch.setattr(diagnosing, "_small_tokenizers", none)
        yield


@pytest.fixture(scope="session")
def here(tmp_path_factory):
    """Arguments that diagnose the converter in the tests' own environment, from an empty workspace."""
    return {"venv": sys.executable, "workspace": str(tmp_path_factory.mktemp("workspace"))}
