"""Shows by experiment why a tokenizer converted by openvino-tokenizers differs from the original.

>>> report = diagnose("google-bert/bert-base-uncased", texts=["5 µm"])  # doctest: +SKIP
>>> report.findings[0].stage  # doctest: +SKIP
'normalization'

The names below are the whole public surface; the modules are not part of it.
"""

from tokenizer_probe.records import Finding

from .errors import DiagnosisError
from .results.report import Report
from .results.saving import load_report
from .tools.audit import audit
from .tools.check_normalization import check_normalization
from .tools.diagnose import diagnose
from .tools.discover_venv import discover_venv
from .tools.generate_reproducer import generate_reproducer
from .tools.inspect_maps import inspect_maps
from .tools.repair import repair
from .tools.survey import survey
from .tools.trace import trace
from .tools.verify_fix import verify_fix
from .words.handoff import handoff
from .words.markdown import to_markdown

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
