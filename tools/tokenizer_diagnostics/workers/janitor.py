"""A script that outlives its parent just long enough to end the parent's children and delete their files.

It reads "+PID" and "-PID" lines. Its input closes however the parent ends, even by SIGKILL.
"""

import contextlib
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from typing import Any


def for_each_in_tree(pid: int, act: Callable[[Any], object]) -> None:
    """Gives `act` the process and each of its descendants, as psutil has them. Any may end meanwhile."""
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error, OSError):
                act(process)


def kill_tree(pid: int) -> None:
    if sys.platform == "win32":
        for_each_in_tree(pid, lambda process: process.kill())
    else:
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def main(folder: str) -> None:
    running: set[int] = set()
    for line in sys.stdin:
        (running.add if line.startswith("+") else running.discard)(int(line[1:]))
    for pid in running:
        kill_tree(pid)
    for _ in range(20):  # A process that is being killed can still finish a write.
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            break
        time.sleep(0.05)


if __name__ == "__main__":
    main(sys.argv[1])
