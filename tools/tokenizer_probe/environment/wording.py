"""Words a `Trouble`, with the command that mends it."""

from __future__ import annotations

from ..engine.programs import StepName
from ..records import Finding, Impact, Packages, make_finding
from ..support.wording import first_few, shell_command
from . import GENAI, OPENVINO, TOKENIZERS, TRIO, Release, Trouble, release_of, releases_in

DOING: dict[StepName, str] = {
    "import_openvino": "Importing openvino",
    "tiny_graph": "Compiling a tiny graph of standard ops",
    "bare_tokenizer": "Compiling the tokenizer with a plain openvino.Core",
    "bare_detokenizer": "Compiling the detokenizer with a plain openvino.Core",
    "extension": "Loading the library",
    "tokenizer": "Running the tokenizer's graph",
    "detokenizer": "Running the detokenizer's graph",
    "import_genai": "Importing openvino_genai",
    "open": "Loading the folder in GenAI",
    "encode": "Encoding a text in GenAI",
    "decode": "Decoding in GenAI",
    "chat": "Applying the chat template in GenAI",
    "pair": "Encoding a pair in GenAI",
    "open_by_file": "Giving GenAI the .xml file",
}


def as_finding(trouble: Trouble) -> Finding:
    signature = f"environment:{trouble.cause}"
    if trouble.cause.startswith("package"):
        signature = f"environment:{trouble.package}:{trouble.cause}"
    return make_finding(
        "conversion",
        "environment",
        f"{_cause(trouble)} {DOING[trouble.step]} gives: {trouble.failure.message}",
        _proof(trouble) if trouble.is_proven else None,
        cause=signature,
        signature=signature,
        symptom=trouble.failure.symptom,
        actual=trouble.failure.message,
        workaround=_advice(trouble),
        impact=Impact("ordinary", "error"),
    )


def as_a_problem(trouble: Trouble) -> str:
    finding = as_finding(trouble)
    return f"{finding.why.rstrip('.')}. {finding.workaround}"


def _spelled(release: Release) -> str:
    return ".".join(map(str, release))


def _installed(packages: Packages) -> str:
    named = [f"{name} {packages.versions[name]}" for name in TRIO if name in packages.versions]
    return first_few(named, len(TRIO)) if named else "OpenVINO"


def _cause(trouble: Trouble) -> str:
    installed, versions = _installed(trouble.packages), trouble.packages.versions
    openvino = f"{OPENVINO} {versions.get(OPENVINO, '')}".strip()
    made = f"openvino-tokenizers {_spelled(trouble.made_by)} made the export"
    match trouble.cause:
        case "package-missing":
            return f"{trouble.package} is not installed, and a tokenizer's graph needs it."
        case "package-broken" if trouble.package == TOKENIZERS:
            return "The extension library of openvino-tokenizers is missing or does not load."
        case "package-broken":
            return f"{trouble.package} {versions.get(trouble.package, '')} is installed, and does not load."
        case "reads-no-graph":
            return f"This {openvino} cannot read or compile any graph: its IR frontend or CPU plugin does not work."
        case "library-of-another-openvino":
            return f"{trouble.library} does not load in {openvino}, so it was built for another OpenVINO or machine."
        case "mixed-releases":
            return f"{installed} come from different releases, and work only together from one."
        case "export-is-newer":
            return f"{made}, and the runtime is older: {installed}."
    if trouble.library:
        return f"The export does not run with {trouble.library}."
    return f"The export fails with {installed}, and not with {_spelled(trouble.wanted)}."


def _proof(trouble: Trouble) -> str:
    if trouble.cause == "package-missing":
        return "The interpreter was asked for the package, and has none."
    if trouble.library:
        return "The same step passes with the installed library."
    if trouble.step in ("tiny_graph", "extension", "import_genai"):
        return "The same step, which has no part of the export in it, passes in our own environment."
    return "A tiny graph runs in this runtime, and the export runs in ours."


def install_command(packages: Packages, *arguments: str) -> str:
    return f"`{shell_command([*packages.installer, *arguments])}`"


def upgrade_command(packages: Packages, wanted: Release) -> str:
    """It brings those of the three that are there, or needed, to one release."""
    releases = releases_in(packages)
    names = [name for name in TRIO if (name in releases or name != GENAI) and releases.get(name) != wanted]
    return install_command(packages, *(f"{name}=={_spelled(wanted)}" if wanted else name for name in names))


def _advice(trouble: Trouble) -> str:
    packages, version = trouble.packages, trouble.packages.versions.get(trouble.package)
    if trouble.library:
        return (
            f"Build the library again for {OPENVINO} {packages.versions.get(OPENVINO, '')}, or use the installed one: "
            "leave out `library`, and unset OV_TOKENIZER_PREBUILD_EXTENSION_PATH."
        )
    is_at_that_release = set(releases_in(packages).values()) == {trouble.wanted} and trouble.cause != "package-missing"
    if trouble.cause in ("package-broken", "reads-no-graph") or is_at_that_release:
        names = [name for name in TRIO if name in packages.versions] if is_at_that_release else [trouble.package]
        pins = [f"{name}=={packages.versions[name]}" if version else name for name in names]
        advice = f"To mend it, run {install_command(packages, '--force-reinstall', '--no-deps', *pins)}"
        if trouble.step == "extension":
            advice += "; in a checkout, build the library or point OV_TOKENIZER_PREBUILD_EXTENSION_PATH at it"
        return f"{advice}."
    advice = f"To mend it, run {upgrade_command(packages, trouble.wanted)}."
    if trouble.cause == "export-is-newer" and release_of(version or ""):
        install = install_command(packages, f"{TOKENIZERS}[transformers]=={version}")
        advice += (
            f" Or keep this runtime, and convert with its release: run {install}, then its convert_tokenizer on the "
            "original model, with --with-detokenizer."
        )
    return advice
