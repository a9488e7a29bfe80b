"""One of GenAI's real pipelines, on an export's tokenizer and settings, with stand-ins for its model."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
import openvino_genai as genai

from ..records import GRAPH_FILES
from .chat_calls import parts_of
from .ops import Array, Staging
from .stand_ins import LEADS, StandIn, Tap, Tape

_ENCODED = ("input_ids", "attention_mask", "token_type_ids")
_GENERATING = ("LLMPipeline", "VLMPipeline")
_IMAGE_SHAPE = (1, 56, 84, 3)
_A_SECOND_OF_SILENCE = [0.0] * 16_000


class Staged:
    """Each public method makes the call that a user would, and returns what the model was fed or the user is given."""

    def __init__(self, staging: Staging) -> None:
        self._staging, self._tape = staging, Tape()
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        folder = self._lay_out(Path(self._scratch.name))
        # Constructors hold the GIL while they compile, so a stream's thread would wait for the op for ever.
        properties: dict[str, Any] = {"INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": 0}
        if self._is_paged:  # With no prefix cache and no chunks, each prompt is fed whole.
            whole = genai.SchedulerConfig()
            whole.enable_prefix_caching, whole.max_num_batched_tokens = False, 2**30
            properties["scheduler_config"] = whole
        elif staging.pipeline in _GENERATING:
            properties["ATTENTION_BACKEND"] = "SDPA"
        # Only some pipelines take `extensions`, but all share one Core, and this registers the op before it fails.
        with contextlib.suppress(RuntimeError):
            genai.LLMPipeline(folder / "absent", "CPU", extensions=[Tap])
        self._pipeline = getattr(genai, staging.pipeline)(folder, "CPU", **properties)

    def _lay_out(self, root: Path) -> Path:
        """Returns the folder of the model. An image pipeline's text encoder has its tokenizer in a sibling."""
        staging, models = self._staging, [*map(Path, self._staging.models)]
        is_apart = staging.pipeline.startswith(("CLIP", "T5"))
        folder, for_tokenizer = (root / "text_encoder", root / "tokenizer") if is_apart else (root, root)
        sources = {folder: models[0].parent} | {for_tokenizer: Path(staging.settings)}
        for target, source in sources.items():
            target.mkdir(exist_ok=True)
            for file in source.iterdir():
                if file.suffix in (".json", ".jinja") and file.name != "tokenizer.json" and file.is_file():
                    shutil.copyfile(file, target / file.name)
        for graph, name in zip(map(Path, staging.graphs), GRAPH_FILES, strict=False):
            shutil.copyfile(graph, for_tokenizer / name)
            shutil.copyfile(graph.with_suffix(".bin"), (for_tokenizer / name).with_suffix(".bin"))
        may_page = staging.pipeline in _GENERATING and not staging.other_back_end
        stand_ins = [StandIn(path, self._tape, may_page) for path in models]
        for stand_in in stand_ins:
            ov.save_model(stand_in.model, folder / stand_in.path.name, compress_to_fp16=False)
        self._is_paged = any(stand_in.is_paged for stand_in in stand_ins)
        return folder

    def _fed(self, action: Callable[[], Any], say: Sequence[int] = ()) -> list[dict[str, Array]]:
        self._tape.calls, self._tape.script = [], list(say)
        action()
        return self._tape.calls

    def _config(self, **settings: Any) -> Any:
        """The export's own, without what would change the ids that the stand-in says."""
        config = self._pipeline.get_generation_config()
        if self._staging.pipeline in _GENERATING:  # A user's call would raise for what is overridden here.
            config.max_new_tokens = config.min_new_tokens + 1
            config.validate()
        greedy = {"do_sample": False, "num_beams": 1, "num_return_sequences": 1, "repetition_penalty": 1.0}
        for name, value in (greedy | settings).items():
            setattr(config, name, value)
        return config

    def _generate(self, given: Any, config: Any, **more: Any) -> Any:
        return self._pipeline.generate(given, generation_config=config, **more)

    def _prompt_of(self, calls: list[dict[str, Array]]) -> dict[str, Array]:
        if not self._is_paged:
            first = next(call for call in calls if "context" in call)
            mask = {"attention_mask": first["attention_mask"]} if "attention_mask" in first else {}
            return {"input_ids": first["context"].astype(np.int64)} | mask
        first = next(call[name] for call in calls for name in LEADS[:2] if name in call)
        return {"input_ids": first.reshape(1, -1)}

    def is_paged(self) -> bool:
        return self._is_paged

    def embed(self, texts: list[str]) -> dict[str, Array]:
        return _encoded(self._fed(lambda: self._pipeline.embed_documents(texts))[0])

    def rerank(self, query: str, text: str) -> dict[str, Array]:
        return _encoded(self._fed(lambda: self._pipeline.rerank(query, [text]))[0])

    def condition(self, text: str, length: int) -> dict[str, Array]:
        more = [length] if self._staging.pipeline.startswith("T5") else []
        return _encoded(self._fed(lambda: self._pipeline.infer(text, "", False, *more))[0])

    def prompt(self, texts: list[str], with_an_image: bool = False, is_a_turn: bool = False) -> dict[str, Array]:
        config = self._config(max_new_tokens=1, min_new_tokens=0, apply_chat_template=is_a_turn)
        more = {"images": [ov.Tensor(np.zeros(_IMAGE_SHAPE, np.uint8))]} if with_an_image else {}
        given = texts if len(texts) > 1 else texts[0]
        return self._prompt_of(self._fed(lambda: self._generate(given, config, **more)))

    def chat(self, chat: dict[str, Any]) -> dict[str, Array]:
        messages, tools, _, variables = parts_of(chat)
        history, config = genai.ChatHistory(messages), self._config(max_new_tokens=1, min_new_tokens=0)
        if tools:
            history.set_tools(tools)
        if variables:
            history.set_extra_context(variables)
        try:
            return self._prompt_of(self._fed(lambda: self._generate(history, config)))
        finally:
            self._pipeline.finish_chat()  # Or the next prompt would go on from this history.

    def say(self, ids: list[int]) -> str:
        """The text that is streamed when the model says these ids."""
        if self._staging.pipeline == "WhisperPipeline":
            config, results = self._listening(), []
            say = [*ids, config.eos_token_id]
            self._fed(lambda: results.append(self._pipeline.generate(_A_SECOND_OF_SILENCE, config)), say)
            return results[0].texts[0]
        pieces: list[str] = []
        config = self._config(max_new_tokens=len(ids), min_new_tokens=0, ignore_eos=True, apply_chat_template=False)
        self._fed(lambda: self._generate("a", config, streamer=pieces.append), ids)
        return "".join(pieces)

    def stops_at(self, word: int, end: int) -> bool:
        """Whether generation ends when the model says a word and then this id."""
        script = [word, end, word, word]
        config = self._config(max_new_tokens=len(script), min_new_tokens=0, apply_chat_template=False)
        self._fed(lambda: self._generate("a", config), script)
        return len(self._tape.script) == 2

    def hint(self, text: str) -> dict[str, Array]:
        """Whisper's `initial_prompt`, without the tokens that frame it."""
        config = self._listening()
        config.initial_prompt = text
        calls = self._fed(lambda: self._pipeline.generate(_A_SECOND_OF_SILENCE, config), [config.eos_token_id])
        ids = next(call["input_ids"] for call in calls if "input_ids" in call)[0].tolist()
        end = len(ids) - 1 - ids[::-1].index(config.decoder_start_token_id)
        return {"input_ids": np.array([ids[1:end]], np.int64)}

    def _listening(self) -> Any:
        """Detecting the language would use up an id, and suppression would veto some."""
        config = self._pipeline.get_generation_config()
        config.suppress_tokens, config.begin_suppress_tokens = [], []
        if config.is_multilingual:
            config.language = next(iter(config.lang_to_id))
        return config


def _encoded(fed: dict[str, Array]) -> dict[str, Array]:
    return {name: fed[name] for name in _ENCODED if name in fed}
