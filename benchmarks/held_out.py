"""Counts the texts on which stock and repaired graphs differ from transformers. It uses none of the project's code.

python benchmarks/shipping.py repair MODEL ... --keep FOLDER
python benchmarks/held_out.py FOLDER MODEL ...

No repair was chosen on these texts. They are the translated messages of the installed programs, every fourth one
decomposed, and lines of Python's standard library, which has code and markup. Exits 1 if a repaired graph differs.
"""

import argparse
import contextlib
import gettext
import os
import random
import sys
import sysconfig
import unicodedata
from pathlib import Path
from typing import Any

os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", CI="true", HF_HUB_DISABLE_TELEMETRY="1")
FROM_EACH_LANGUAGE, LINES_OF_CODE, LINES_OF_MARKUP = 20, 500, 200


def messages(locales: Path, chooser: random.Random) -> list[str]:
    texts = []
    for language in sorted(locales.iterdir()):
        found: set[str] = set()
        for catalogue in language.glob("LC_MESSAGES/*.mo"):
            # Python cannot read a few old catalogues.
            with catalogue.open("rb") as file, contextlib.suppress(ValueError, LookupError):
                found |= {text for key, text in vars(gettext.GNUTranslations(file))["_catalog"].items() if key}
        texts += chooser.sample(sorted(found), min(len(found), FROM_EACH_LANGUAGE))
    return [unicodedata.normalize("NFD", text) if place % 4 == 0 else text for place, text in enumerate(texts)]


def code(chooser: random.Random) -> list[str]:
    library = Path(sysconfig.get_path("stdlib"))
    files = [*library.glob("*.py"), *library.glob("xmlrpc/*.py"), *library.glob("http/*.py")]
    lines = sorted({line for file in files for line in file.read_text(encoding="utf-8").splitlines()})
    markup = [line for line in lines if "</" in line]
    return chooser.sample(lines, LINES_OF_CODE) + chooser.sample(markup, min(len(markup), LINES_OF_MARKUP))


def differing(tokenizer: Any, graphs: list[Any], texts: list[str]) -> list[str]:
    """One text at a time: its ids, and what the original's ids decode to."""
    import numpy as np
    import openvino

    encode, decode = (openvino.compile_model(graph, "CPU") for graph in graphs)

    def differs(text: str) -> bool:
        ids = tokenizer(text)["input_ids"]
        decoded = decode(np.array([ids], np.int64))["string_output"][0]
        same_ids = encode([text])["input_ids"][0].tolist() == ids
        return not same_ids or decoded != tokenizer.decode(ids, skip_special_tokens=True)

    return [*filter(differs, texts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--locales", type=Path, default=Path("/usr/share/locale"), help="Where the .mo files are.")
    options, chooser = parser.parse_args(), random.Random(0)
    translated = messages(options.locales, chooser)
    if not translated:
        parser.error(f"{options.locales} has no translated messages. Pass --locales.")
    texts = [*filter(None, translated + code(chooser))]

    from transformers import AutoTokenizer  # isort: skip  (the converter looks for it among the loaded modules)
    from openvino_tokenizers import convert_tokenizer

    print(f"Of {len(texts):,} texts:\n\n| model | differ, stock | differ, repaired |\n|---|---|---|")
    left = []
    for model in options.models:
        tokenizer, name = AutoTokenizer.from_pretrained(model), Path(model).name
        stock = convert_tokenizer(AutoTokenizer.from_pretrained(model), with_detokenizer=True)
        repaired = [options.folder / name / f"openvino_{part}.xml" for part in ("tokenizer", "detokenizer")]
        before, after = (differing(tokenizer, graphs, texts) for graphs in (stock, repaired))
        print(f"| {name} | {len(before)} | {len(after)} |", flush=True)
        left += [f"{name}: {text!a}" for text in after]
    sys.exit("\n".join(left) or None)


if __name__ == "__main__":
    main()
