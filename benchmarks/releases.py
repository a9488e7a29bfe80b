"""Times this checkout beside another, such as an older release, on the same calls in one run.

python benchmarks/releases.py OTHER repair|save|deep|survey MODEL ...

OTHER is a checkout of this repository. It runs in this environment, so both examine the same converter.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import ENVIRONMENT, HERE, copy_converter, print_table, time_command, with_a_fault_in_every_split

Timer = Callable[..., float]
ROOT = Path(__file__).parents[1]


def timer(checkout: Path, scratch: Path) -> Timer:
    """The converter in `scratch`, if there is one, comes before the installed one."""
    start = "import sys; sys.path[:0] = sys.argv[1:3]; del sys.argv[1:3]; import tokenizer_diagnostics_server.__main__"
    command = [sys.executable, "-c", start, checkout / "tools", checkout / "server"]
    environment = ENVIRONMENT | {"PYTHONPATH": str(scratch)}

    def seconds(*arguments: Any) -> float:
        return time_command(*command, *arguments, *HERE, environment=environment)

    return seconds


def repair(seconds: Timer, models: list[str], scratch: Path) -> dict[str, float]:
    return {"repair": seconds("repair", *models, "--output", scratch / "mended")}


def save(seconds: Timer, models: list[str], scratch: Path) -> dict[str, float]:
    report = scratch / "report.json"
    with with_a_fault_in_every_split(copy_converter(scratch)):
        saving = seconds("diagnose", *models, "--text", "quarter", "--save-to", report)
    return {"save_to": saving, "save_to and verify_fix": saving + seconds("verify-fix", report)}


def deep(seconds: Timer, models: list[str], scratch: Path) -> dict[str, float]:
    return {"deep": seconds("diagnose", *models, "--depth", "deep", "--time-budget", "900")}


def survey(seconds: Timer, models: list[str], scratch: Path) -> dict[str, float]:
    return {"survey": seconds("survey", *models, "--jobs", "2", "--output", scratch / "survey")}


def main() -> None:
    calls = {each.__name__: each for each in (repair, save, deep, survey)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", type=Path)
    parser.add_argument("call", choices=list(calls))
    parser.add_argument("models", nargs="+")
    options = parser.parse_args()
    groups = [options.models] if options.call == "survey" else [[model] for model in options.models]
    tables: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for models in groups:
        for whose, checkout in (("other", options.other.resolve()), ("this", ROOT)):
            with tempfile.TemporaryDirectory() as folder:
                taken = calls[options.call](timer(checkout, Path(folder)), models, Path(folder))
            for name, value in taken.items():
                tables[name][f"{name}, {whose}"].append(value)
    for table in tables.values():
        print_table([models[0] if len(models) == 1 else f"{len(models)} models" for models in groups], table)


if __name__ == "__main__":
    main()
