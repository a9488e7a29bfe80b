"""The faults that most tests diagnose: Replace takes a literal for a pattern, and "$0" in its content for the match.

They are planted in one scratch converter for the whole session, so no test depends on a release having them.
"""

import ast
import atexit
import shutil
import sys
import tempfile
import textwrap

from tiny import scratch_converter

_NORMALIZER = """
pattern = normalizer_dict["pattern"].get("String") or normalizer_dict["pattern"]["Regex"]
return [RegexNormalizationStep(pattern, normalizer_dict["content"])]
"""
_DECODER = """
if "String" not in replace_dict["pattern"]:
    raise ValueError("This Replace decoder takes only a String.")
return cls(replace_dict["pattern"]["String"], replace_dict["content"])
"""


def _give_body(path, name, body):
    text = path.read_text(encoding="utf-8")
    (function,) = [node for node in ast.walk(ast.parse(text)) if getattr(node, "name", None) == name]
    first, lines = function.body[0], text.splitlines(keepends=True)
    lines[first.lineno - 1 : function.end_lineno] = [textwrap.indent(body.lstrip(), " " * first.col_offset)]
    path.write_text("".join(lines), encoding="utf-8")


def plant():
    """This process then imports that converter, and `scratch_converter` copies it. Returns a folder for PYTHONPATH."""
    assert "openvino_tokenizers" not in sys.modules
    folder = tempfile.mkdtemp(prefix="planted-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    package = scratch_converter(folder)
    _give_body(package / "hf_parser.py", "parse_replace_normalizer", _NORMALIZER)
    _give_body(package / "tokenizer_pipeline.py", "parse_replace_dict", _DECODER)
    sys.path.insert(0, folder)
    return folder
