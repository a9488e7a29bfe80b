"""The server's end of the conversation with one probe process."""

import json
import pickle
import time
from typing import Any

from pydantic import TypeAdapter

from tokenizer_probe.launch import OLDEST_PYTHON, TOO_OLD
from tokenizer_probe.records import Installation, Setup
from tokenizer_probe.records.jobs import Order
from tokenizer_probe.support import machine
from tokenizer_probe.support.channel import MARK, MEMORY_VARIABLE, Activity
from tokenizer_probe.support.wording import clip, describe_exit, visible

from ..errors import DiagnosisError
from . import monitor
from .child import LAUNCHER, Child
from .converter import Converter

# The original is given small pieces of work, so this long a silence is a hang.
ORIGINAL_SECONDS = 15.0
_CONVERSION_SECONDS = 180.0
_WHERE = {
    "loading": "loading the original",
    "conversion": "converting",
    "original": "running the original",
    "template": "rendering the chat template",
    "probe": "running our own experiments",
}


class Stale(Exception):
    """Another worker must do the job, usually because something that this one has read has changed."""


class WorkerLost(DiagnosisError):
    """The worker died, or was killed at its time limit."""

    def __init__(self, activity: Activity, hung: bool, how: str, installation: Installation) -> None:
        self.activity, self.hung, self.installation = activity, hung, installation
        # Whether a second worker could tell more. It cannot once the call's time is up, or if this one said why.
        self.is_worth_retrying = False
        # A second worker was lost in the same place.
        self.recurred = False
        # From outside, as when the machine runs out of memory. That is nobody's fault, however often it happens.
        self.was_killed = False
        self.happened = f"The worker {how} while {_WHERE[activity.party]}."
        advice = "If it is only slow, raise time_budget." if hung else "If it happens again, run diagnose."
        if activity.party == "template":
            advice = "Look for a loop in the chat template that does not end, or that makes too much text."
        super().__init__(f"{self.happened} The next call starts a new one. {advice}")


class MachineRefused(WorkerLost):
    """Nobody is to blame, and a second worker would fare no better."""

    def __init__(self, said: str, installation: Installation | None) -> None:
        super().__init__(Activity(), False, "stopped", installation or Installation())
        self.happened = (
            f"This machine stopped the work ({said}). Check the free space and permissions of the temporary folder "
            "(TMPDIR), and the free memory, then try again."
        )
        self.args = (self.happened,)


class Worker:
    def __init__(self, converter: Converter, module: str = "worker") -> None:
        self.converter = converter
        try:
            self.child = Child(converter, lambda _: [str(LAUNCHER), module])
        except OSError as error:
            raise MachineRefused(str(error), None) from error
        self.setup: Setup | None = None
        self.tokenizers_loaded = 0
        self.installation: Installation | None = None

    def ask(self, order: Order, deadline: float) -> Any:
        # Protocol 4 is one that every interpreter that the probe supports can read.
        self.child.write(pickle.dumps(order, protocol=4))
        return self.wait_for("result", deadline)

    def preload(self, setup: Setup) -> None:
        self.child.write(pickle.dumps(Order(None, setup), protocol=4))

    def wait_for(self, wanted: str, deadline: float) -> Any:
        activity, limit, started = Activity(), deadline, False
        while line := self.child.read_line(limit):
            if MARK not in line or not line.endswith(b"\n"):  # Its death can cut a message short.
                continue
            started = True
            event, value = json.loads(line.partition(MARK)[2])
            if event == "installation":
                self.installation = value = TypeAdapter(Installation).validate_python(value)
            if event == wanted:
                return value
            if event == "activity":
                activity = Activity(**value)
                limits = {"original": ORIGINAL_SECONDS, "template": ORIGINAL_SECONDS, "conversion": _CONVERSION_SECONDS}
                allowed = limits.get(activity.party)
                limit = min(deadline, time.monotonic() + allowed) if allowed else deadline
            self._act_on(event, value)
        if self.installation and not started and line is not None:
            raise Stale  # It died after its last job, which is no fault of this one.
        raise self._lost(activity, hung=line is None, at_deadline=line is None and limit == deadline)

    def _act_on(self, event: str, value: Any) -> None:
        if event == "progress":
            monitor.current().progress(value)
        elif event == "stale":
            raise Stale
        elif event == "error":
            raise DiagnosisError(value)
        elif event == "machine":
            raise MachineRefused(value, self.installation)
        elif event == "fault":
            party, how = value
            lost = WorkerLost(Activity(party), False, how, self.installation or Installation())
            lost.is_worth_retrying = party != "probe"
            raise lost

    def _lost(self, activity: Activity, hung: bool, at_deadline: bool) -> DiagnosisError:
        code = self.child.end()
        log = self.child.log()
        how = "ran out of time_budget" if at_deadline else "hung" if hung else f"died ({describe_exit(code)})"
        if log and not hung:
            how += f", last saying: {visible(clip(log[-1], 200))},"
        if self.child.outgrew_memory or (self.installation and not hung and any(map(machine.lacks_memory, log[-5:]))):
            how = f"reached our memory limit (set {MEMORY_VARIABLE} to raise it)"
            return WorkerLost(activity, hung, how, self.installation or Installation())
        if log and not hung and (said := machine.refusal_in(log[-1])):
            return MachineRefused(said, self.installation)
        if self.installation:
            lost = WorkerLost(activity, hung, how, self.installation)
            lost.was_killed = not hung and describe_exit(code) == "SIGKILL"
            lost.is_worth_retrying = not at_deadline
            return lost
        if any(TOO_OLD in line or "SyntaxError" in line for line in log):
            oldest = ".".join(map(str, OLDEST_PYTHON))
            return DiagnosisError(
                f"{self.converter.python} is too old: the probe needs Python {oldest} or later. To mend it, make a new "
                "environment with `python3.11 -m venv .venv`, and install the converter there."
            )
        return DiagnosisError(
            f"{self.converter.python} {how} before any tokenizer was loaded. Check that it can import "
            "openvino_tokenizers and transformers, or pass another environment as `venv`."
        )
