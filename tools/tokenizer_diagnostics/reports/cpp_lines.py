"""Finds an op in a checkout's C++ sources."""

import re
from pathlib import Path

from tokenizer_probe.records import Finding, Source

from ..calls.call import Call
from ..calls.environments import converter_checkout


def add_cpp_lines(call: Call, findings: list[Finding]) -> None:
    checkout = call.installation.checkout or converter_checkout(call.workspace)
    for finding in findings:
        if checkout and finding.location == "cpp" and finding.ov_op:
            finding.source = _find(Path(checkout), finding.ov_op) or finding.source


def _find(checkout: Path, op: str) -> Source | None:
    definition = re.compile(rf"\b{re.escape(op)}::evaluate\b")
    for path in sorted(checkout.glob("src/*.cpp")):
        text = path.read_text(encoding="utf-8", errors="replace")
        if match := definition.search(text):
            return Source(f"src/{path.name}", f"{op}::evaluate", text.count("\n", 0, match.start()) + 1)
    return None
