"""Shows by experiment why a tokenizer converted by openvino-tokenizers differs from the original.

>>> report = diagnose("google-bert/bert-base-uncased", texts=["5 µm"])  # doctest: +SKIP
>>> report.findings[0].stage  # doctest: +SKIP
'normalization'

The names below are the whole public surface; the modules are not part of it.
"""

from tokenizer_probe.records import Finding

from .errors import DiagnosisError
from .handoff import handoff
from .markdown import to_markdown
from .report import Report
from .saving import load_report
from .steps.check_normalization import check_normalization
from .steps.diagnose import diagnose
from .steps.discover_venv import discover_venv
from .steps.generate_reproducer import generate_reproducer
from .steps.inspect_maps import inspect_maps
from .steps.trace import trace
from .steps.verify_fix import verify_fix

__all__ = [
    "DiagnosisError",
    "Finding",
    "Report",
    "check_normalization",
    "diagnose",
    "discover_venv",
    "generate_reproducer",
    "handoff",
    "inspect_maps",
    "load_report",
    "to_markdown",
    "trace",
    "verify_fix",
]
