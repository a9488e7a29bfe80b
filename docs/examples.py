"""Makes what each example of symptoms.md starts from, in the working directory: python docs/examples.py NAME"""

import importlib
import sys
from pathlib import Path

from tokenizers import normalizers

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
tiny, tiny_models, venvs = map(importlib.import_module, ("tiny", "tiny_models", "venvs"))

_WITH_TOOLS = "{% for tool in tools or [] %}{{ tool | tojson(sort_keys=true) }}\n{% endfor %}" + tiny_models.TURNS


def never_stops() -> None:
    tiny_models.generator(Path(), stop=tiny_models.END)


def tool_calls() -> None:
    tiny_models.generator(Path(), template=_WITH_TOOLS)


def will_not_load() -> None:
    tiny_models.generator(Path())
    program = 'import openvino\nopenvino.Core().compile_model("export/openvino_tokenizer.xml", "CPU")\n'
    Path("app.py").write_text(program, encoding="utf-8")


def embeddings() -> None:
    tiny_models.embedder(Path(), limit=16)


def checker() -> None:
    tiny.save(tiny.word_piece(normalizer=normalizers.BertNormalizer(strip_accents=False)), "model", pad_token="[PAD]")


if __name__ == "__main__":
    venvs.linked(Path(".venv").absolute())
    globals()[sys.argv[1]]()
