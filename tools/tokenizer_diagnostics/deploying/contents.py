"""Lists what an export holds. Whatever is left out, but for bookkeeping, is named in a note or an error."""

import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from tokenizer_probe.exports import INDEX_FILE
from tokenizer_probe.records import MODEL_GRAPHS, Note
from tokenizer_probe.support.wording import first_few, quote

from ..errors import DiagnosisError
from .copying import is_same
from .drafts import DRAFTS, LOCK, is_old_drafts
from .marks import LIST, files_in, left_by_us

_VERSION_CONTROL = (".git", ".hg", ".svn", ".bzr", ".jj")
# Hugging Face's, then ModelScope's. They would vouch for files that we have changed.
_OF_DOWNLOADS = (".cache/huggingface", ".huggingface", ".msc", ".mdl", ".mv", "._____temp")
_BOOKKEEPING = (*_VERSION_CONTROL, *_OF_DOWNLOADS, LIST, DRAFTS, LOCK)
_OF_A_TOKENIZER = re.compile(
    r"openvino_.*|.*\.(jinja|model|tiktoken)|(vocab|merges)\..*"
    r"|(.*config|tokenizer|special_tokens_map|added_tokens|chat_template)\.json"
)
_TEMPLATES = "additional_chat_templates"
# Folders that link to each other can be reached in more ways than could ever be copied.
_MOST_COPIES = 32
_MOST_NAMED = 8


class Contents:
    """The files and subfolders to ship, each by its name in the export."""

    def __init__(self, export: Path | None, output: Path) -> None:
        self.files: dict[str, Path] = {}
        self.folders: dict[str, Path] = {}
        self._left_out: dict[str, list[str]] = defaultdict(list)
        if export is None:
            return
        self._export = export
        self._output = _real(output)
        self._visits: Counter[Path] = Counter()
        try:
            self._models = [each for each in export.iterdir() if each.match(MODEL_GRAPHS) or each.name == INDEX_FILE]
            self._add_folder(export, (_real(export),))
        except OSError as error:
            raise DiagnosisError(
                f"{error.filename or export} cannot be read ({error.strerror}), so the mended folder would lack it. "
                "Correct its permissions, or move it out of the export."
            ) from error

    def notes(self) -> list[Note]:
        return [
            Note.grave(f"Left out of the mended folder, {why}: {first_few(list(map(quote, names)), _MOST_NAMED)}.")
            for why, names in self._left_out.items()
        ]

    def _add_folder(self, folder: Path, above: tuple[Path, ...]) -> None:
        """`above` is where this folder and those around it really are."""
        # Files first: a subfolder is judged by them.
        for path in sorted(folder.iterdir(), key=lambda path: (os.path.isdir(path), path.name)):
            name = path.relative_to(self._export).as_posix()
            if any(path.match(pattern) for pattern in _BOOKKEEPING) or _real(path) == self._output:
                continue
            if is_old_drafts(path, self.files.values()):
                continue
            if not self._models and not _is_of_a_tokenizer(path, name):
                why = "since the export holds no model and only a tokenizer's files are taken"
                self._left_out[why].append(name)
                continue
            self._refuse_bad_link(path, above[0])
            if path.is_dir():
                self._add_subfolder(path, name, above)
            elif path.is_file():
                path.open("rb").close()  # To fail now, and not after the repair.
                self.files[name] = path
            else:
                self._left_out["as neither a file nor a folder"].append(name)

    def _add_subfolder(self, path: Path, name: str, above: tuple[Path, ...]) -> None:
        real = _real(path)
        if any(each.is_relative_to(real) for each in above):
            self._left_out["as a link to a folder that holds the link itself"].append(name)
            return
        if self._is_an_earlier_output(path):
            self._left_out["as an earlier repair of this model"].append(name)
            return
        self._visits[real] += 1
        if self._visits[real] > _MOST_COPIES:
            raise DiagnosisError(
                f"The export's links reach {real} in over {_MOST_COPIES} ways, such as {path}, and each would be a "
                "copy. Remove the links that the model does not need."
            )
        self._add_folder(path, (*above, real))
        if path.name != ".cache" or any(each.startswith(f"{name}/") for each in self.files):
            self.folders[name] = path

    def _refuse_bad_link(self, path: Path, export: Path) -> None:
        try:
            path.stat()
        except OSError as error:
            if isinstance(error, PermissionError) or not path.is_symlink():
                raise
            raise DiagnosisError(
                f"{path} is a link to {os.readlink(path)}, which leads nowhere. Restore what it led to, or remove it."
            ) from error
        real = _real(path)
        is_in_both = real.is_relative_to(export) and export.is_relative_to(self._output)
        if real.is_relative_to(self._output) and not is_in_both:
            raise DiagnosisError(
                f"{path} is a link into the output, {self._output}, so writing there could change the export. "
                "Choose another output."
            )

    def _is_an_earlier_output(self, folder: Path) -> bool:
        """Another model that was repaired, such as a draft model, is part of the export. So is a folder added to."""
        if not self._models or not os.path.isfile(folder / LIST):
            return False
        if files_in(folder).keys() - left_by_us(folder) - {LIST}:
            return False
        files = [file for graph in self._models for file in (graph, graph.with_suffix(".bin")) if file.is_file()]
        return all(is_same(file, folder / file.name) for file in files)


def _is_of_a_tokenizer(path: Path, name: str) -> bool:
    """Graphs with no model may lie in any project's folder."""
    if name.partition("/")[0] == _TEMPLATES:
        return True
    return not name.startswith(".") and not os.path.isdir(path) and bool(_OF_A_TOKENIZER.fullmatch(name))


def _real(path: Path) -> Path:
    """Unlike `resolve`, it takes a loop of links."""
    return Path(os.path.realpath(path))
