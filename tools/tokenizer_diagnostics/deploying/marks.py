"""How a file is known as one that `repair` wrote: by the list in its folder, or by the record in a graph."""

import os
import re
from pathlib import Path
from typing import Any

from tokenizer_probe.records import DECODER_FILE, ENCODER_FILE
from tokenizer_probe.records.repairing import REPAIRS_KEY

from ..inputs.files import parse_json, read_bytes

# The size and time of each file as we left it. While files are being replaced, each has several such stamps.
LIST = ".tokenizer-diagnostics.json"
OF_THE_DECODER = (DECODER_FILE, str(Path(DECODER_FILE).with_suffix(".bin")))
OF_THE_ENCODER = (ENCODER_FILE, str(Path(ENCODER_FILE).with_suffix(".bin")))


def stamp(file: Path) -> list[int]:
    return [file.stat().st_size, file.stat().st_mtime_ns]


def files_in(folder: Path) -> dict[str, Path]:
    return {each.relative_to(folder).as_posix(): each for each in folder.rglob("*") if os.path.isfile(each)}


def left_by_us(folder: Path) -> set[str]:
    path = folder / LIST
    listed = parse_json(read_bytes(path).decode(errors="replace"), path) if os.path.isfile(path) else None
    ours = set()
    if isinstance(listed, dict):
        ours = {name for name, file in files_in(folder).items() if _has_stamp(file, listed.get(name))}
    for files in (OF_THE_ENCODER, OF_THE_DECODER):  # A graph says so itself, even once it has been copied.
        if record_in(folder / files[0]):
            ours.update(files)
    return ours


def _has_stamp(file: Path, entry: Any) -> bool:
    return isinstance(entry, list) and stamp(file) in (entry, *entry)


def record_in(graph: Path) -> bytes | None:
    """The digest of the tokenizer for which `repair` wrote a graph, if it did."""
    pattern = f"<{REPAIRS_KEY} .*fingerprint&quot;: &quot;(\\w+)".encode()
    found = re.search(pattern, read_bytes(graph)) if os.path.isfile(graph) else None
    return found[1] if found else None
