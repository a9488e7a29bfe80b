import json
import runpy
from pathlib import Path

from tokenizer_diagnostics import load_report

DOCS = Path(__file__).parents[1] / "docs"


def test_the_generated_pages_are_current():
    for name, content in runpy.run_path(str(DOCS / "generate.py"))["generated"]().items():
        assert (DOCS / name).read_text(encoding="utf-8") == content, "run python docs/generate.py"


def test_a_report_of_format_version_1_still_opens_whole():
    path = Path(__file__).parent / "released/report-version-1.json"
    report = load_report(path)
    assert report.model_dump(mode="json", exclude_unset=True) == json.loads(path.read_text(encoding="utf-8"))
    assert (report.findings[0].texts, report.replay.passed) == (["b"], ["owl"])
