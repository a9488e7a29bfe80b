"""Drives the product as its users do: the command line, and the MCP client against a server process."""

import contextlib
import functools
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.stdio import StdioServerParameters
from tokenizers import Regex, normalizers

import tiny

COMMAND = [sys.executable, "-m", "tokenizer_diagnostics_server"]
HANG_SECONDS = 120

_REMOTE_CODE = """\
import atexit, ctypes, os, sys, time
from pathlib import Path

from transformers import PreTrainedTokenizerFast

def segfault():
    ctypes.string_at(0)

{on_load}

class Remote(PreTrainedTokenizerFast):
    def __call__(self, texts, **options):
        {on_encode}
        return super().__call__(texts, **options)
"""


def faulty(folder):
    """Fails on "x" alone: the converter hands the literal replacement "$0" to an op that expands it."""
    return tiny.save(tiny.byte_level(normalizer=normalizers.Replace(Regex("x+"), "$0")), folder)


def remote(folder, on_load="", on_encode=""):
    """A sound tokenizer with code of its own. `on_encode` is one line, and sees `texts`."""
    tiny.save(tiny.byte_level(), folder, tokenizer_class="Remote", auto_map={"AutoTokenizer": [None, "own.Remote"]})
    Path(folder, "own.py").write_text(_REMOTE_CODE.format(on_load=on_load, on_encode=on_encode))
    return str(folder)


def run(*arguments, command=COMMAND, **options):
    return subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, text=True, timeout=HANG_SECONDS, **options
    )


class Connection:
    """The real client, with blocking methods so that tests can share one server."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def __getattr__(self, name):
        return lambda *arguments, **options: self.start(name, *arguments, **options).result(HANG_SECONDS)

    def start(self, method, *arguments, **options):
        return self.portal.start_task_soon(functools.partial(getattr(self.client, method), *arguments, **options))

    def result(self, tool, **arguments):
        reply = self.call_tool(tool, arguments)
        assert not reply.is_error, reply.content[0].text
        return reply.structured_content

    def error(self, tool, **arguments):
        reply = self.call_tool(tool, arguments)
        assert reply.is_error, reply.structured_content
        return reply.content[0].text


@contextlib.contextmanager
def connect(server, mode="auto"):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server, mode=mode)) as client:
        yield Connection(portal, client)


def stdio(command=COMMAND, **variables):
    return StdioServerParameters(command=command[0], args=[*command[1:], "serve"], env=os.environ | variables)


def wait_until(condition):
    deadline = time.monotonic() + HANG_SECONDS / 2
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def stuck(folder):
    """A tokenizer that never finishes loading, and a function that waits for the worker that it holds up."""
    mark = Path(folder) / "pid"
    model = remote(Path(folder) / "stuck", f"Path({str(mark)!r}).write_text(str(os.getpid())); time.sleep(600)")
    return model, lambda: psutil.Process(int(wait_until(lambda: mark.exists() and mark.read_text())))
