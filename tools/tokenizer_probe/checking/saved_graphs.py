"""Graphs that users have on disk, and that no fresh conversion stands for: those saved before the edit, which a new
library must still run, and those that the converter's command saves."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path

from .. import converter
from ..bench.observation import TEXT_OUTPUT
from ..bench.saved import open_export
from ..bench.session import Session
from ..bench.subject import Conversion
from ..blame import kinds
from ..blame.fault import Experiment, Fault, Ids, Site, prove
from ..blame.tracer import known
from ..converter import edited_lines, shipping
from ..converter.conversion import Graphs, open_graphs
from ..engine.ops import Failure
from ..engine.saved import UnreadableGraph
from ..findings import describe
from ..original import attempt
from ..records import DECODER_FILE, ENCODER_FILE, CalledWith, Case, Check, Options, Plan
from ..records.comparing import inputs_in
from ..records.verification import Before, SubjectResult, ToCheck, ToFix
from ..search.corpus import sentences
from ..search.ledger import size_of
from ..search.runs import Suite
from ..support.channel import Budget
from ..support.sampling import spread
from . import Checked, check

_NOT_KEPT = (
    "The library has changed, and the graphs from before the edit are not kept on this machine, so it is not known "
    "whether they still work. Undo the edit, save a new report here, and verify with that."
)
_PASSAGES = 200


def keep(conversions: dict[Options, Graphs], store: str | None, digest: str) -> None:
    """If they cannot be written, that is said on the day that they are needed."""
    if not store:
        return
    folder = Path(store, digest)
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        for options, graphs in conversions.items():
            if not (folder / _name_of(options)).is_dir():
                _copy(graphs, folder / _name_of(options))


def _copy(graphs: Graphs, folder: Path) -> None:
    """The folder appears whole."""
    draft = Path(tempfile.mkdtemp(dir=folder.parent))
    for path in (Path(graph.path) for graph in graphs.each()):
        for file in (path, path.with_suffix(".bin")):
            shutil.copyfile(file, draft / file.name)
    draft.rename(folder)


def _name_of(options: Options) -> str:
    return hashlib.sha256(ascii(sorted(options.changes_from(Options()).items())).encode()).hexdigest()[:12]


def check_earlier(
    session: Session, budget: Budget, suite: Suite, subject: ToCheck, store: str | None, digest: str
) -> SubjectResult:
    """Runs the graphs from before the edit on the new library, unless they are those of now, which `digest` names."""
    before = subject.before
    if not before or not before.edit or not before.edit.library_changed:
        return SubjectResult()
    if not subject.graphs or subject.graphs == digest or not before.run.tried():
        return SubjectResult()
    # The name comes from a report, which may be anyone's.
    folder = Path(store, subject.graphs) if store and re.fullmatch("[0-9a-f]+", subject.graphs) else None
    if not folder or not (folder / _name_of(session.options)).is_dir():
        return SubjectResult(gaps=[] if before.edit.is_a_new_release else [_NOT_KEPT])
    unreadable: list[str] = []

    def made_earlier(options: Options) -> Graphs:
        if not (folder / _name_of(options) / ENCODER_FILE).is_file():
            return Graphs()
        # A copy, since a session deletes its graphs.
        copy = Path(shutil.copytree(folder / _name_of(options), tempfile.mkdtemp(), dirs_exist_ok=True))
        decoder = copy / DECODER_FILE
        try:
            return open_graphs(session.runner, copy / ENCODER_FILE, decoder if decoder.is_file() else None)
        except UnreadableGraph as error:
            unreadable.append(str(error))
            return Graphs()

    earlier = session.on(saved=None, conversion=Conversion(made_earlier=made_earlier))
    variants = [each for each in suite.variants if each.runtime == "graphs"]
    suite = dataclasses.replace(suite, variants=variants, is_timed=False, traces=False, pins_the_defaults=False)
    with contextlib.closing(earlier):
        checked = check(earlier, budget, suite, Before(before.run))
        result = _result(checked, "graphs from before the edit", kinds.SavedGraphChanges(), "earlier_library")
    if unreadable:
        values = (None, Failure("exception", unreadable[0]))
        fault = _fault(kinds.SavedGraphChanges(), "earlier_library", session.options, values)
        result.regressions, result.gaps = [describe(earlier, fault, Case())], []
    return result


def check_command(session: Session, budget: Budget, to_fix: ToFix, plan: Plan) -> SubjectResult:
    """If it was edited or is at fault, the graphs that it saves for this model must do as well as a conversion."""
    rounded = [each for each in to_fix.findings if each.options.get("compress_to_fp16")]
    graphs = session.bench().graphs
    if not graphs.encoder or not (rounded or any(map(edited_lines.is_edited, shipping.command_files()))):
        return SubjectResult()
    decodes = graphs.decoder is not None
    saved = _graphs_of_the_command(session, decodes)
    if isinstance(saved, Failure):
        return SubjectResult(gaps=[f"convert_tokenizer gives no graphs for this model ({saved.message})."])

    passages = spread([text for group in plan.real_text.values() for text in group], _PASSAGES)
    cases = [case for each in rounded for case in to_fix.replay.failed.get(each.cause, [])]
    cases += [Case((text,)) for text in (*sentences(), *passages)]
    suite = Suite(inputs=[CalledWith({}, cases)], variants=(), is_timed=False, traces=False)
    has_scores = "f32" in shipping.constant_types(graphs.encoder.path)
    usual = session.on(options=converter.resolve(Options(with_detokenizer=decodes, compress_to_fp16=has_scores)))
    in_python = check(usual, budget, suite).run
    checked = check(usual.with_graphs(saved), budget, suite, Before(in_python))
    result = _result(checked, "graphs from convert_tokenizer", kinds.CommandDiffers(), "fresh_conversion")
    for values in _built_otherwise(checked):
        fault = _fault(kinds.CommandDiffers(), "fresh_conversion", usual.options, values)
        result.regressions.append(describe(usual, fault, Case()))
    if decodes and not saved.decoder:
        result.gaps.append("convert_tokenizer saves no detokenizer for this model.")
    return result


def _built_otherwise(checked: Checked) -> list[tuple[str, str]]:
    """What is worse besides inputs, such as an output's type or a stored setting: as it was, and as it is."""
    return [
        (" ".join([*change.subjects, *change.before]) or change.what, " ".join([*change.subjects, *change.after]))
        for change in checked.delta.broke
        if change.what != "inputs"
    ]


def _graphs_of_the_command(session: Session, decodes: bool) -> Graphs | Failure:
    folder = session.saved_by_command()
    if isinstance(folder, Failure):
        return folder
    return attempt(lambda: open_export(session.runner, folder / ENCODER_FILE, decodes))


def _result(checked: Checked, name: str, kind: kinds.Kind, experiment: Experiment) -> SubjectResult:
    """Such graphs have no source to trace a fault to. The comparison itself says where it lies."""
    session, ledger = checked.now.trials.session, checked.now.trials.ledger
    broke = inputs_in(checked.delta.broke)
    result = SubjectResult(checked=[Check(name, sum(each.compared for each in ledger.tallies), broke)])
    result.out_of_time = ledger.ran_out_of_time
    if any(each.stopped_by for each in ledger.tallies) or not result.checked[0].inputs:
        result.gaps.append(f"The {name} were not run on every input.")
    for given in checked.broken_inputs()[:1]:
        bench, case = session.bench(**given.options), min(given.cases, key=size_of)
        differences = bench.check(case).differences()
        if not differences:
            result.gaps.append(f"An input differed once on the {name}, and agreed when it was run again.")
            break
        output, values = next(iter(differences.items()))
        if output == "input_ids" and len(case.texts) == 1 and isinstance(values[1], list):
            values = (Ids(values[0][0]), Ids(values[1][0]))
        fault = _fault(kind, experiment, bench.options, values)
        fault = dataclasses.replace(fault, stage="decoding") if output == TEXT_OUTPUT else fault
        result.regressions.append(dataclasses.replace(describe(session, fault, case), count=broke))
    return result


def _fault(kind: kinds.Kind, experiment: Experiment, options: Options, values: tuple[object, object]) -> Fault:
    in_the_library = isinstance(kind, kinds.InOp)
    site = Site() if in_the_library else Site(places=known([shipping.saving_source()]))
    proof = prove(experiment, values[1], values[0])
    return Fault("cpp" if in_the_library else "python", "conversion", kind, site, (kind.code,), options, *values, proof)
