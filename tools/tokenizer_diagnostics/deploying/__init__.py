"""Puts a repaired export together: the files that changed, and the rest of the export that they belong to.

Nothing is lost, and nothing is shared: `openvino.save_model` rewrites weights in place, which through a link would
change both folders. A file in `output` is replaced only if it is the export's, or is as an earlier repair left it. It
is replaced and never opened, so nothing is written through a link.
"""

import contextlib
import json
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from tokenizer_probe.records import DECODER_FILE, ENCODER_FILE, GRAPH_FILES, MODEL_GRAPHS, Setup

from ..errors import DiagnosisError
from .contents import Contents
from .copying import bytes_in, clone, copy, has_room, is_link, is_same, require_room
from .drafts import drafts_in, remove_old_drafts
from .marks import LIST, OF_THE_DECODER, OF_THE_ENCODER, left_by_us, record_in, stamp

_SETTINGS = (".json", ".jinja")


class Deployment:
    def __init__(self, output: Path, setup: Setup, is_one_part: bool = False) -> None:
        """Raises now for whatever would stop it later, if that can be known. With `is_one_part`, it is the image
        pipeline around that tokenizer that is shipped."""
        self.output = output
        models = [*setup.watched, *(map(os.path.dirname, setup.watched) if is_one_part else ())]
        self.is_the_model = os.path.realpath(output) in map(os.path.realpath, models)
        self.export = Path(setup.exported).parents[is_one_part] if setup.exported and not setup.is_gguf else None
        if self.export and os.path.realpath(self.export) == os.path.realpath(output):
            raise DiagnosisError(f"output is the export's own folder, {output}. Choose another, so that it is kept.")
        existing = next(each for each in (output, *output.parents) if os.path.lexists(each))
        if not os.path.isdir(existing) or not os.access(existing, os.W_OK):
            raise DiagnosisError(
                f"output cannot be written: {existing} is not a folder that we may write in. Choose another."
            )
        contents = Contents(self.export, output)
        self.exported = contents.files
        self.folders = contents.folders
        self.notes = contents.notes()
        names = [*self.exported, *OF_THE_ENCODER, *(OF_THE_DECODER if setup.options.with_detokenizer else ())]
        with self._drafts() as drafts:
            remove_old_drafts(output, self.exported.values())
            if record_in(output / ENCODER_FILE) and not os.path.isfile(output / LIST):
                # 0.2.0 was killed before it wrote its list. Only the repair shows which settings it had mended.
                names = [name for name in names if not name.endswith(_SETTINGS)]
            self._check(names, {})
            self._check_room(drafts)

    @contextlib.contextmanager
    def _drafts(self) -> Iterator[Path]:
        try:
            with drafts_in(self.output) as drafts:
                yield drafts
        except OSError as error:
            cause = f"{error.strerror}: {error.filename}" if error.filename else error.strerror or error
            raise DiagnosisError(
                f"output cannot be written in {self.output} ({cause}). Correct that, or choose another."
            ) from error

    def _check(self, names: list[str], made: dict[str, Path]) -> None:
        self._check_folders(names)
        ours = left_by_us(self.output)
        for name in names:
            target = self.output / name
            if not os.path.lexists(target) or name in ours:
                continue
            if not any(is_same(source[name], target) for source in (self.exported, made) if name in source):
                raise DiagnosisError(f"output would overwrite {target}, which we did not write. Choose another folder.")

    def _check_folders(self, names: list[str]) -> None:
        real = self.output.resolve()
        export = self.export.resolve() if self.export else None
        linked = self._linked_folders()
        for name in sorted({*self.folders, *(Path(name).parent.as_posix() for name in names)}):
            target = self.output / name
            if any(target.is_relative_to(each) for each in linked):
                continue
            if os.path.lexists(target) and not os.path.isdir(target):
                raise DiagnosisError(f"output would overwrite {target}, which we did not write. Choose another folder.")
            if not target.resolve().is_relative_to(real):
                raise DiagnosisError(f"{target} is a link to another folder. Choose another output.")
            if target.resolve() == export:
                raise DiagnosisError(f"output would write in the export's own folder, {target}. Choose another.")

    def _linked_folders(self) -> list[Path]:
        """Links in `output` to the export's subfolders of the same names. Copies take their place."""
        links = (name for name in self.folders if (self.output / name).is_symlink())
        same = [self.output / name for name in links if _leads_to(self.output / name, self.folders[name])]
        # One inside another is the export's own.
        return [link for link in same if not any(each in same for each in link.parents)]

    def _is_shared(self, name: str, linked: list[Path]) -> bool:
        target = self.output / name
        return is_link(target) or any(target.is_relative_to(each) for each in linked)

    def _check_room(self, drafts: Path) -> None:
        """Counts only what is sure to be copied. `write` counts the rest."""
        linked = self._linked_folders()
        needed = {}
        for name, file in self.exported.items():
            target = self.output / name
            if not target.is_file() or self._is_shared(name, linked) or bytes_in([target]) != bytes_in([file]):
                needed[name] = file
        if not has_room(self.output, bytes_in(needed.values())):
            self._clone(needed, drafts)

    def write(self, folder: Path, changed: list[str]) -> list[str]:
        """`folder` holds the files that changed. Returns every file of the new export, those first."""
        made = {name: folder / name for name in changed}
        files = made | {name: file for name, file in self.exported.items() if name not in made}
        is_more_than_graphs = bool(files.keys() - {*OF_THE_ENCODER, *OF_THE_DECODER})
        if self.is_the_model and is_more_than_graphs:
            raise DiagnosisError(
                f"output is the model's own folder, {self.output}. Choose another, so that it is kept."
            )
        with self._drafts() as drafts:
            remove_old_drafts(self.output, [*made.values(), *self.exported.values()])
            self._check(list(files), made)
            earlier = record_in(self.output / DECODER_FILE) if DECODER_FILE not in files else None
            if earlier and earlier != record_in(made[ENCODER_FILE]):
                raise DiagnosisError(
                    f"{self.output} holds the detokenizer of another tokenizer. Choose another output."
                )
            ours = {name for name in left_by_us(self.output) if (self.output / name).is_file()}
            outdated = self._outdated(files, ours)
            # An earlier export's weights stay, and may be links too.
            kept = {name: self.output / name for name in ours - {*files, *outdated}}
            drafted = self._draft(files | kept, drafts)
            if is_more_than_graphs:
                self._list_ahead(ours, drafted, drafts)
            self._put_in_place(drafted)
            for name in outdated:
                (self.output / name).unlink(missing_ok=True)
            if is_more_than_graphs:
                self._list({name: stamp(self.output / name) for name in files}, drafts)
        return [str(self.output / name) for name in files]

    def _outdated(self, files: dict[str, Path], ours: set[str]) -> list[str]:
        """A template or a setting of an earlier export would go on being read. Its weights may be the last copy."""
        left = ours - {*files, *OF_THE_DECODER}
        if self.exported:
            is_another = any(Path(name).match(MODEL_GRAPHS) for name in left)
        else:
            is_another = bool(left) and record_in(self.output / ENCODER_FILE) != record_in(files[ENCODER_FILE])
        if is_another:
            raise DiagnosisError(f"{self.output} holds another export. Choose another output.")
        return [name for name in left if self.exported and name.endswith(_SETTINGS)]

    def _draft(self, files: dict[str, Path], drafts: Path) -> dict[str, Path]:
        """Each file is first put whole on the same file system, so that none is left half-written."""
        linked = self._linked_folders()
        needed = {
            name: file
            for name, file in files.items()
            if self._is_shared(name, linked) or not is_same(file, self.output / name)
        }
        drafted = self._clone(needed, drafts)
        for name, draft in drafted.items():
            if not draft.exists():
                copy(needed[name], draft)
        return drafted

    def _clone(self, files: dict[str, Path], drafts: Path) -> dict[str, Path]:
        """Gives each file's draft. Those that could not be cloned do not exist yet, and there is room for them."""
        drafted = {name: drafts / str(number) for number, name in enumerate(files)}
        to_copy = [file for name, file in files.items() if not clone(file, drafted[name])]
        require_room(self.output, bytes_in(to_copy))
        return drafted

    def _list_ahead(self, ours: set[str], drafted: dict[str, Path], drafts: Path) -> None:
        """A rename keeps a stamp. With the old and the new listed, a run killed among the renames can be finished."""
        stamps = {name: [stamp(self.output / name)] for name in ours}
        for name, draft in drafted.items():
            stamps.setdefault(name, []).append(stamp(draft))
        self._list(stamps, drafts)

    def _list(self, stamps: Mapping[str, object], drafts: Path) -> None:
        (drafts / LIST).write_text(json.dumps(stamps), "utf-8")
        os.replace(drafts / LIST, self.output / LIST)

    def _put_in_place(self, drafted: dict[str, Path]) -> None:
        for link in self._linked_folders():
            link.unlink()
        for name in sorted(self.folders):
            # A private folder stays private.
            mode = self.folders[name].stat().st_mode & 0o777 | stat.S_IRWXU
            (self.output / name).mkdir(mode, parents=True, exist_ok=True)
        # A graph marks its weights as ours, so it goes in first.
        for name in sorted(drafted, key=lambda name: name not in GRAPH_FILES):
            (self.output / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(drafted[name], self.output / name)


def _leads_to(link: Path, folder: Path) -> bool:
    return os.path.isdir(link) and link.samefile(folder)
