"""The MCP door."""

import contextlib
import functools
import importlib.metadata
import itertools
import json
import logging
import re
from collections.abc import Callable
from typing import Annotated, Any

import anyio
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.exceptions import MCPError
from pydantic import Field

from tokenizer_diagnostics import DiagnosisError, Report
from tokenizer_diagnostics.request import MCP_TIME_BUDGET
from tokenizer_diagnostics.words.handoff import Fixer, handoff, start_prompt
from tokenizer_diagnostics.words.inline import fit
from tokenizer_diagnostics.workers.keeper import KEEPER
from tokenizer_diagnostics.workers.monitor import Monitor, monitored
from tokenizer_probe.support.wording import error_text, quote, visible

from .bearer import requiring
from .tools import TOOLS

SCHEMA_URI = "tokenizer-diagnostics://schema/report"
_INSTRUCTIONS = (
    "Explains why an OpenVINO model's tokenizer fails, or differs from the original. Start with diagnose, and always "
    "pass `workspace`. Never install packages, and pass model_id exactly as the user gave it."
)
_AS_IN_DIAGNOSE = " Other arguments: see diagnose."
_PROGRESS_SECONDS = 0.2


class Server(MCPServer[Any]):
    """Lists and calls the tools itself: the SDK would drop a misspelled argument and so diagnose the wrong thing."""

    async def list_tools(self) -> list[types.Tool]:
        return [
            types.Tool(
                name=tool.name,
                title=tool.title,
                description=tool.description + _AS_IN_DIAGNOSE * (tool.name not in ("diagnose", "discover_venv")),
                input_schema=tool.brief_schema(),
                output_schema=_output_schema(tool.name),
                annotations=types.ToolAnnotations(
                    # Every tool starts an interpreter that the caller or the workspace chose, which can do anything.
                    read_only_hint=False,
                    destructive_hint=True,
                    idempotent_hint=True,
                    open_world_hint=tool.name != "discover_venv",
                ),
            )
            for tool in TOOLS.values()
        ]

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> types.CallToolResult:
        if name not in TOOLS:
            raise ToolError(f"There is no tool {quote(name)}. The tools are {', '.join(TOOLS)}.")
        if "time_budget" in TOOLS[name].arguments.model_fields and arguments.get("time_budget") in (None, ""):
            arguments = arguments | {"time_budget": MCP_TIME_BUDGET}
        result = await _in_thread(lambda: fit(TOOLS[name].call(arguments)), context)
        if isinstance(result, DiagnosisError):
            raise ToolError(visible(str(result)))  # A lone surrogate in an error would kill a stdio server.
        if isinstance(result, Exception):
            logging.getLogger(__name__).error("%s failed", name, exc_info=result)
            raise ToolError(
                f"tokenizer-diagnostics itself failed ({error_text(result)}). Please report it, with the arguments."
            )
        text = json.dumps(result, ensure_ascii=False, separators=(",", ":"))
        # So would one in a result, as from a file name that is not UTF-8.
        text = re.sub("[\ud800-\udfff]", lambda found: "\\" + visible(found[0]), text)
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=text)], structured_content=json.loads(text)
        )


@functools.cache
def _output_schema(name: str) -> dict[str, Any]:
    return TOOLS[name].result.model_json_schema(mode="serialization")


async def _in_thread(work: Callable[[], Any], context: Context[Any, Any] | None) -> Any:
    """Returns an exception rather than raising it, as a task group would wrap it."""
    messages = ["Starting"]
    monitor = Monitor(messages.append)

    def run() -> Any:
        try:
            with monitored(monitor):
                return work()
        except Exception as error:
            return error

    async def report_progress() -> None:
        sent = None
        for step in itertools.count(1):
            if context and messages[-1] != sent:
                sent = messages[-1]
                with contextlib.suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                    await context.report_progress(step, message=sent)
            await anyio.sleep(_PROGRESS_SECONDS)

    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(report_progress)
            result = await anyio.to_thread.run_sync(run, abandon_on_cancel=True)
            tasks.cancel_scope.cancel()
    finally:
        monitor.cancelled.set()
    return result


def _handoff(report: str, fixer: Fixer) -> str:
    try:
        return handoff(report, fixer)
    except DiagnosisError as error:
        raise MCPError(types.INVALID_PARAMS, visible(str(error))) from error


def build_server(**access: Any) -> Server:
    name = "tokenizer-diagnostics"
    version = importlib.metadata.version(name)
    server = Server(name, instructions=_INSTRUCTIONS, version=version, log_level="WARNING", **access)
    saved = Field(description="The absolute path of a report that diagnose saved.")

    @server.resource(SCHEMA_URI, name="report-schema", mime_type="application/schema+json")
    def report_schema() -> str:
        """The JSON Schema of the report."""
        return json.dumps(Report.model_json_schema(mode="serialization"), indent=1)

    @server.prompt("start-diagnosis")
    def start_diagnosis(model_id: str, checker_result: str = "", workspace: str = "") -> str:
        """Start a diagnosis from the result of `openvino_tokenizers check`."""
        return start_prompt(model_id, checker_result, workspace)

    @server.prompt("tokenizer-fix-python")
    def fix_python(report: Annotated[str, saved]) -> str:
        """Hand a report's Python findings to the skill that fixes the converter's Python."""
        return _handoff(report, "python")

    @server.prompt("tokenizer-fix-cpp")
    def fix_cpp(report: Annotated[str, saved]) -> str:
        """Hand a report's C++ findings to whoever fixes the op. The brief stands alone."""
        return _handoff(report, "cpp")

    return server


def serve_stdio() -> None:
    KEEPER.keeps_a_spare = True
    build_server().run()


def serve_http(port: int, token: str) -> None:
    KEEPER.keeps_a_spare = True
    server = build_server(**requiring(token, f"http://127.0.0.1:{port}"))
    # Only on loopback does the SDK refuse a foreign Origin or Host.
    server.run("streamable-http", host="127.0.0.1", port=port)
