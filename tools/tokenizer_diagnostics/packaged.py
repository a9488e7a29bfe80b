"""SKILL.md and the prompt templates, which ship in the wheel."""

from pathlib import Path

from .errors import DiagnosisError

SKILL_NAME = "tokenizer-diagnostics"
_OUR_MARK = "origin: tokenizer-diagnostics"


def read_packaged(name: str) -> str:
    # An editable install freezes its copy of these files, so a checkout's own come first.
    checkout = Path(__file__).parents[2]
    in_checkout = Path(__file__).parents[1].name == "tools" and (checkout / "SKILL.md").is_file()
    return ((checkout if in_checkout else Path(__file__).with_name("data")) / name).read_text(encoding="utf-8")


def install_skill(folder: Path, force: bool = False) -> Path:
    """A skill's folder must carry its name."""
    target = (folder if folder.name == SKILL_NAME else folder / SKILL_NAME) / "SKILL.md"
    try:
        if target.exists() and not force and _OUR_MARK.encode() not in target.read_bytes():
            raise DiagnosisError(f"{target} is another skill of the same name. Pass --force to replace it.")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(read_packaged("SKILL.md"), encoding="utf-8")
    except OSError as error:
        raise DiagnosisError(f"{target} cannot be written ({error.strerror}). Choose another folder.") from error
    return target
