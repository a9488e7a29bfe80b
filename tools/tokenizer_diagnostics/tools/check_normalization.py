from collections.abc import Sequence
from typing import Any

from pydantic import Field

from tokenizer_probe.records import Category, NormalizerCheck, StepMapping
from tokenizer_probe.records.jobs import CompareNormalizers
from tokenizer_probe.records.verdict import Account, Difference, verdict

from ..calls.call import Call
from ..calls.environments import Environment
from ..results.advice import Step, advice_fields
from ..results.report import STATUSES, Result, Status, exit_code_of


class NormalizationResult(Result):
    model_id: str
    status: Status
    inputs: int
    normalization_failures: int = Field(description="Inputs on which the whole chain differs from the original's.")
    mapping: list[StepMapping]
    steps: list[NormalizerCheck]
    chain: NormalizerCheck
    environment: Environment
    next_step: str
    omitted: list[str] = []

    def exit_code(self) -> int:
        return exit_code_of(self.status)


def check_normalization(
    model_id: str,
    *,
    texts: Sequence[str] = (),
    texts_file: str | None = None,
    failing_categories: Sequence[Category] = (),
    **shared: Any,
) -> NormalizationResult:
    """Compare each normalizer step alone, and the whole chain, between the original and the real ops.

    Use this when diagnose names normalization. A difference here need not change an output.
    """
    inputs = {"texts": texts, "texts_file": texts_file, "failing_categories": failing_categories}
    call = Call({**shared, **inputs, "model_id": model_id})
    found = call.run(CompareNormalizers(call.plan))
    checks = [*found.steps, found.chain]
    differences = [Difference(check.hf_type, check.failures) for check in checks if check.failures]
    differences += [Difference(step.hf_type) for step in found.mapping if step.status == "unsupported"]
    ran = {check.hf_type for check in checks if not check.not_run}
    gaps = [check.not_run for check in checks if check.not_run]
    status = STATUSES[verdict(Account(ran, differences, gaps), required=[found.chain.hf_type]).outcome]
    step = {
        "match": Step("The normalizers agree on these inputs." if found.steps else "The tokenizer has no normalizer."),
        "diverges": Step("To learn if an output changes", "diagnose", keeps="inputs"),
        "inconclusive": Step("Not everything could be compared. To learn why", "diagnose", keeps="inputs"),
    }[status]
    return NormalizationResult(
        model_id=call.request.model_id,
        status=status,
        normalization_failures=found.chain.failures,
        environment=call.environment,
        **advice_fields(steps=[step]),
        **vars(found),
    )
