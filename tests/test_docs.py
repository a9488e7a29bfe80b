import runpy
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def test_the_generated_pages_are_current():
    for name, content in runpy.run_path(str(DOCS / "generate.py"))["generated"]().items():
        assert (DOCS / name).read_text(encoding="utf-8") == content, "run python docs/generate.py"
