"""Shows by experiment why a tokenizer converted by openvino-tokenizers differs from the original.

>>> report = diagnose("google-bert/bert-base-uncased", texts=["5 µm"])  # doctest: +SKIP
>>> report.findings[0].stage  # doctest: +SKIP
'normalization'

The names below are the whole public surface; the modules are not part of it.
"""

from tokenizer_probe.records import Finding

from .errors import DiagnosisError
from .reports.handoff import handoff
from .reports.markdown import to_markdown
from .reports.report import Report
from .reports.saving import load_report
from .steps.audit import audit
from .steps.check_normalization import check_normalization
from .steps.diagnose import diagnose
from .steps.discover_venv import discover_venv
from .steps.generate_reproducer import generate_reproducer
from .steps.inspect_maps import inspect_maps
from .steps.repair import repair
from .steps.survey import survey
from .steps.trace import trace
from .steps.verify_fix import verify_fix

__all__ = [
    "DiagnosisError",
    "Finding",
    "Report",
    "audit",
    "check_normalization",
    "diagnose",
    "discover_venv",
    "generate_reproducer",
    "handoff",
    "inspect_maps",
    "load_report",
    "repair",
    "survey",
    "to_markdown",
    "trace",
    "verify_fix",
]
