"""A child of the user's interpreter, with a temporary folder of its own, that cannot outlive us."""

import atexit
import contextlib
import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import tokenizer_probe
from tokenizer_probe.support.channel import OUR_PYTHON_VARIABLE, memory_limit

from ..errors import DiagnosisError
from . import janitor, monitor
from .converter import Converter

LAUNCHER = Path(tokenizer_probe.__file__).with_name("launch.py")
QUIET = {"OPENVINO_TELEMETRY_OPTOUT": "1", "CI": "true", "HF_HUB_DISABLE_TELEMETRY": "1"}
_SETTINGS = {
    **QUIET,
    OUR_PYTHON_VARIABLE: sys.executable,
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONIOENCODING": "utf-8",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # A dead worker's last words are quoted, and these would bury them.
    "RUST_BACKTRACE": "0",
    "TRANSFORMERS_NO_ADVISORY_WARNINGS": "1",
}
# Ctrl+C is for us alone. We then end the children.
_APART: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    _APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
# Only Linux enforces the limit that a worker sets on its own memory.
WATCHES_MEMORY = sys.platform != "linux"
_POLL_SECONDS, _MEMORY_POLL_SECONDS = 0.1, 0.5
_LONGEST_LOG_LINE = 2000


class _Housekeeping:
    def __init__(self) -> None:
        self.folder = tempfile.mkdtemp(prefix="tokenizer-diagnostics-")
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", janitor.__file__, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            **_APART,
        )
        atexit.register(self._janitor.communicate)

    def tell(self, line: str) -> None:
        assert self._janitor.stdin
        with contextlib.suppress(OSError, ValueError):
            self._janitor.stdin.write(f"{line}\n".encode())


_housekeeping: _Housekeeping | None = None
_lock = threading.Lock()


def _shared_housekeeping() -> _Housekeeping:
    global _housekeeping
    with _lock:
        _housekeeping = _housekeeping or _Housekeeping()
        return _housekeeping


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """For the user's rows: it is deleted however this process ends."""
    parent = _shared_housekeeping().folder
    os.makedirs(parent, mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        yield Path(folder)


class Child:
    def __init__(self, converter: Converter, arguments: Callable[[Path], list[str]]) -> None:
        """`arguments` is given the child's temporary folder."""
        self._housekeeping = _shared_housekeeping()
        os.makedirs(self._housekeeping.folder, mode=0o700, exist_ok=True)  # A cleaner may have deleted it.
        self._folder = tempfile.mkdtemp(dir=self._housekeeping.folder)
        temporary = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), self._folder)
        try:
            self.process = subprocess.Popen(
                [converter.python, *arguments(Path(self._folder))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=converter.workspace,
                env=converter.environment() | _SETTINGS | temporary,
                **_APART,
            )
        except OSError as error:
            raise DiagnosisError(
                f"{converter.python} cannot be run ({error.strerror}). Pass a working environment as `venv`."
            ) from error
        self._housekeeping.tell(f"+{self.process.pid}")
        self._memory_limit = memory_limit(converter.environment()) * 2**20
        self._memory_checked = time.monotonic()
        self.outgrew_memory = False
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._log: deque[bytes] = deque(maxlen=12)
        threading.Thread(target=_pump, args=(self.process.stdout, self._lines.put, -1), daemon=True).start()
        self._logger = threading.Thread(
            target=_pump, args=(self.process.stderr, self._log.append, _LONGEST_LOG_LINE), daemon=True
        )
        self._logger.start()

    def is_usable(self) -> bool:
        return self.process.poll() is None and os.path.isdir(self._folder)

    def write(self, data: bytes) -> None:
        """In the background: a child that is stuck must not block its keeper."""

        def write() -> None:
            assert self.process.stdin
            with contextlib.suppress(OSError, ValueError):
                self.process.stdin.write(data)
                self.process.stdin.flush()

        threading.Thread(target=write, daemon=True).start()

    def read_line(self, deadline: float) -> bytes | None:
        """An empty line once the child has ended, and None at the deadline."""
        while time.monotonic() < deadline:
            monitor.current().stop_if_cancelled()
            if WATCHES_MEMORY and time.monotonic() > self._memory_checked + _MEMORY_POLL_SECONDS:
                self._check_memory()
            with contextlib.suppress(queue.Empty):
                return self._lines.get(timeout=_POLL_SECONDS)
            if self.process.poll() is not None:
                janitor.kill_tree(self.process.pid)  # A process that it forked would keep the pipe open.
        return None

    def _check_memory(self) -> None:
        sizes = [0]
        janitor.for_each_in_tree(self.process.pid, lambda process: sizes.append(process.memory_info().rss))
        self._memory_checked = time.monotonic()
        if max(sizes) > self._memory_limit:
            self.outgrew_memory = True
            janitor.kill_tree(self.process.pid)

    def log(self) -> list[str]:
        """The last lines of its standard error, without Rust's advice on backtraces."""
        self._logger.join(0.5)
        lines = (line.decode(errors="replace").strip() for line in list(self._log))
        return [line for line in lines if line and "RUST_BACKTRACE" not in line]

    def end(self) -> int:
        """Kills it, which also skips a slow or crashing teardown, and returns its exit code."""
        if self.process.returncode is None or os.path.exists(self._folder):
            janitor.kill_tree(self.process.pid)
            self.process.kill()  # Whatever came of that, the wait must end.
            self.process.wait()
            self._housekeeping.tell(f"-{self.process.pid}")
            with contextlib.suppress(OSError):
                assert self.process.stdin
                self.process.stdin.close()
            shutil.rmtree(self._folder, ignore_errors=True)
        return self.process.wait()


def _pump(stream: IO[bytes], deliver: Callable[[bytes], None], longest: int) -> None:
    with stream:
        while line := stream.readline(longest):
            deliver(line)
    deliver(b"")
