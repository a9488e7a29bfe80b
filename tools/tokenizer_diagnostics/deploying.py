"""Puts a repaired export together: the files that changed, and the rest of the export that they belong to.

Nothing is lost. A file in `output` is replaced only if it is the export's, or is as an earlier repair left it. It is
replaced and never opened, so nothing is written through a link.
"""

import contextlib
import filecmp
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

from tokenizer_probe.records import DECODER_FILE, ENCODER_FILE, GRAPH_FILES, MODEL_GRAPHS, Setup
from tokenizer_probe.records.repairing import REPAIRS_KEY

from .errors import DiagnosisError
from .inputs.files import parse_json, read_bytes

# The size and time of each file as we left it.
_LIST = ".tokenizer-diagnostics.json"
_LARGE = 2**20
# People edit these, which through a link would edit the export's too.
_NEVER_LINKED = (".json", ".jinja", ".xml", ".txt")
_OF_THE_DECODER = (DECODER_FILE, str(Path(DECODER_FILE).with_suffix(".bin")))
_OF_THE_ENCODER = (ENCODER_FILE, str(Path(ENCODER_FILE).with_suffix(".bin")))
_OF_A_TOKENIZER = re.compile(
    r"openvino_.*|.*\.(jinja|model|tiktoken)|(vocab|merges)\..*"
    r"|(.*config|tokenizer|special_tokens_map|added_tokens|chat_template)\.json"
)


class Deployment:
    def __init__(self, output: Path, setup: Setup) -> None:
        """Raises now for whatever would stop it later, if that can be known."""
        self.output = output
        self.is_the_model = os.path.realpath(output) in map(os.path.realpath, setup.watched)
        export = Path(setup.exported).parent if setup.exported and not setup.is_gguf else None
        if export and os.path.realpath(export) == os.path.realpath(output):
            raise DiagnosisError(f"output is the export's own folder, {output}. Choose another, so that it is kept.")
        existing = next(each for each in (output, *output.parents) if os.path.lexists(each))
        if not os.path.isdir(existing) or not os.access(existing, os.W_OK):
            raise DiagnosisError(
                f"output cannot be written: {existing} is not a folder that we may write in. Choose another."
            )
        self.exported = self._files_of(export) if export else {}
        self._check([*self.exported, *_OF_THE_ENCODER, *(_OF_THE_DECODER if setup.options.with_detokenizer else ())])

    def _files_of(self, export: Path) -> dict[str, Path]:
        """Graphs with no model may lie in any project's folder, so then only a tokenizer's files are taken."""
        has_model = any(export.glob(MODEL_GRAPHS))
        found: dict[str, Path] = {}
        for folder, inner, names in os.walk(export):
            others = (
                name
                for name in inner
                if not os.path.isfile(Path(folder, name, _LIST))
                and Path(folder, name).resolve() != self.output.resolve()
            )
            inner[:] = [
                name for name in others if name[0] != "." and (has_model or name == "additional_chat_templates")
            ]
            taken = (name for name in names if name[0] != "." and (has_model or _OF_A_TOKENIZER.fullmatch(name)))
            files = [Path(folder, name) for name in taken]
            found |= {file.relative_to(export).as_posix(): file for file in files if os.path.isfile(file)}
        return found

    def _left_by_us(self) -> list[str]:
        path = self.output / _LIST
        listed = parse_json(read_bytes(path).decode(errors="replace"), path) if os.path.isfile(path) else {}
        here = (each for each in self.output.rglob("*") if each.is_file()) if listed else ()
        ours = [name for each in here if listed.get(name := each.relative_to(self.output).as_posix()) == _stamp(each)]
        for files in (_OF_THE_ENCODER, _OF_THE_DECODER):  # A graph says so itself, even once it has been copied.
            ours += files if _record_in(self.output / files[0]) else ()
        return ours

    def _check(self, names: list[str], made: dict[str, Path] | None = None) -> None:
        ours = self._left_by_us()
        for name in names:
            target, sources = self.output / name, [self.exported.get(name), (made or {}).get(name)]
            if not target.parent.resolve().is_relative_to(self.output.resolve()):
                raise DiagnosisError(f"{target.parent} is a link to another folder. Choose another output.")
            if (
                os.path.lexists(target)
                and name not in ours
                and not any(_is_same(each, target) for each in sources if each)
            ):
                raise DiagnosisError(f"output would overwrite {target}, which we did not write. Choose another folder.")

    def write(self, folder: Path, changed: list[str]) -> list[str]:
        """`folder` holds the files that changed. Returns every file of the new export, those first."""
        made = {name: folder / name for name in changed}
        files = made | {name: file for name, file in self.exported.items() if name not in made}
        is_more_than_graphs = bool(files.keys() - {*_OF_THE_ENCODER, *_OF_THE_DECODER})
        if self.is_the_model and is_more_than_graphs:
            raise DiagnosisError(
                f"output is the model's own folder, {self.output}. Choose another, so that it is kept."
            )
        self._check(list(files), made)
        earlier = _record_in(self.output / DECODER_FILE) if DECODER_FILE not in files else None
        if earlier and earlier != _record_in(made[ENCODER_FILE]):
            raise DiagnosisError(f"{self.output} holds the detokenizer of another tokenizer. Choose another output.")
        outdated = self._outdated(files)
        try:
            self._replace({name: file for name, file in files.items() if not _is_same(file, self.output / name)})
            for name in outdated:
                (self.output / name).unlink(missing_ok=True)
            if is_more_than_graphs:
                (folder / _LIST).write_text(json.dumps({name: _stamp(self.output / name) for name in files}), "utf-8")
                self._replace({_LIST: folder / _LIST})
        except OSError as error:
            raise DiagnosisError(
                f"output cannot be written in {self.output} ({error.strerror}). Choose another."
            ) from error
        return [str(self.output / name) for name in files]

    def _outdated(self, files: dict[str, Path]) -> list[str]:
        """A template or a setting of an earlier export would go on being read. Its weights may be the last copy."""
        left = set(self._left_by_us()) - {*files, *_OF_THE_DECODER}
        if self.exported:
            is_another = any(Path(name).match(MODEL_GRAPHS) for name in left)
        else:
            is_another = bool(left) and _record_in(self.output / ENCODER_FILE) != _record_in(files[ENCODER_FILE])
        if is_another:
            raise DiagnosisError(f"{self.output} holds another export. Choose another output.")
        return [name for name in left if self.exported and name.endswith((".json", ".jinja"))]

    def _replace(self, files: dict[str, Path]) -> None:
        """Each file is first put whole on the same file system, so that none is left half-written."""
        self.output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=self.output) as scratch:
            drafts = {name: Path(scratch, str(number)) for number, name in enumerate(files)}
            for name, file in files.items():
                _link_or_copy(file, drafts[name])
            # A graph marks its weights as ours, so it goes in first.
            for name in sorted(files, key=lambda name: name not in GRAPH_FILES):
                (self.output / name).parent.mkdir(parents=True, exist_ok=True)
                os.replace(drafts[name], self.output / name)


def _link_or_copy(file: Path, target: Path) -> None:
    """A hard link, since the folder must stay whole when it is moved or the export is deleted."""
    if file.stat().st_size >= _LARGE and file.suffix not in _NEVER_LINKED:
        with contextlib.suppress(OSError):
            return os.link(file.resolve(), target)
    shutil.copyfile(file, target)


def _is_same(file: Path, other: Path) -> bool:
    return os.path.isfile(other) and (file.samefile(other) or filecmp.cmp(file, other, shallow=False))


def _stamp(file: Path) -> list[int]:
    return [file.stat().st_size, file.stat().st_mtime_ns]


def _record_in(graph: Path) -> bytes | None:
    """The digest of the tokenizer for which `repair` wrote a graph, if it did."""
    pattern = f"<{REPAIRS_KEY} .*fingerprint&quot;: &quot;(\\w+)".encode()
    found = re.search(pattern, read_bytes(graph)) if os.path.isfile(graph) else None
    return found[1] if found else None
