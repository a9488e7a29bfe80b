"""Runs the probe's jobs in the test's own process, which saves starting a worker for each tokenizer."""

from functools import cache

import transformers  # noqa: F401  (the converter looks for it among the loaded modules)

from tokenizer_probe.bench.session import Session
from tokenizer_probe.engine.runner import Runner
from tokenizer_probe.jobs import diagnose
from tokenizer_probe.records import Options, Plan, Setup
from tokenizer_probe.records.jobs import Diagnose
from tokenizer_probe.support.channel import Budget

runner = cache(Runner)


def session_for(folder, exported=None, runtime="genai", **options):
    if runner().memory_damaged:
        runner.cache_clear()
    arguments = {"model_id": str(folder), "subfolder": None, "use_fast": True, "trust_remote_code": False}
    setup = Setup("pretrained", arguments, options=Options(**options), exported=exported, runtime=runtime)
    return Session.open(setup, runner())


def diagnosis(folder, texts=None, plan=None, **options):
    return diagnose.run(session_for(folder, **options), Budget(600), Diagnose(Plan(texts, **(plan or {}))))


def verdicts(findings):
    return sorted((finding.stage, finding.location) for finding in findings)
