"""The child process that downloads a model, exports it, and checks the export against sentence-transformers.

Usage: python -m whyrank.models.preparation model|reranker NAME FOLDER [--replace=SPEC_MTIME_NS] [--with-parent]
"""

import gc
import os
import random
import sys
import threading
import traceback
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from filelock import FileLock
from tokenizers import Tokenizer

from whyrank.errors import UnknownModelError
from whyrank.models.description import IS_ANSWER, measure
from whyrank.models.embedder import Embedder, Piece, unit
from whyrank.models.export import export
from whyrank.models.graph import SHORT_TOKENS, TOKENIZER_FILE
from whyrank.models.openvino_runtime import HAS_INTEGER_KERNELS, OpenVinoRuntime
from whyrank.models.quantization import discard_integers, quantize
from whyrank.models.reranker import PROBE_ANSWERS, PROBE_QUESTION, OpenVinoReranker, agree, reference_logits
from whyrank.models.samples import ANSWERS, AWKWARD_TEXTS, QUESTIONS, QUESTIONS_AND_ANSWERS, VARIED_TEXTS
from whyrank.models.spec import (
    EXIT_UNKNOWN_MODEL,
    EXIT_WRONG_KIND,
    PROBE,
    SAME_VECTOR,
    SPEC_FILE,
    Kind,
    ModelSpec,
    RerankerSpec,
    Role,
    Spec,
)
from whyrank.models.torch_runtime import TorchRuntime, configure_libraries, load_reference, plain_tokenizer
from whyrank.process import drop_from_cache

WIDEST_WINDOW = 2048
"""Attention's cost grows with the square of the length, so longer texts go in pieces whatever the model allows."""
WIDEST_RERANKER_WINDOW = 512
INPUTS = ("input_ids", "attention_mask")
INTEGER_LOSS = 0.005
"""Of the distance between unrelated texts, the most by which integers may move a vector in the mean."""
LEAST_IN_INTEGERS = 0.98
"""A text of one word moves furthest."""
FEWEST_PROBE_TOKENS = 8
RANDOM_TEXT_TOKENS = (3, 8, 20, 40, 80, 120, 160, 200)


def prepare(kind: Kind, name: str, folder: Path) -> None:
    try:
        model = load_reference(name, "cpu", may_download=not _is_downloaded(name, kind), kind=kind)
    except Exception:
        model = load_reference(name, "cpu", may_download=True, kind=kind)
    if (tokenizer := plain_tokenizer(model)) and len(set(tokenizer.encode(PROBE).ids)) < FEWEST_PROBE_TOKENS:
        raise OSError("Its tokenizer is missing, as after a download that was cut short.")
    if kind == "model" and not _are_cached(name, ["modules.json"]):
        raise OSError("Its modules.json is missing, as after a download that was cut short.")
    for outdated in (folder / SPEC_FILE, *folder.glob("*.bin")):  # Writing over one would crash whoever maps it.
        outdated.unlink(missing_ok=True)
    spec: Spec = _describe_model(name, model) if kind == "model" else _describe_reranker(name, model)
    try:
        if isinstance(spec, ModelSpec):
            _export_model(model, spec, folder)
        elif isinstance(spec, RerankerSpec):
            _export_reranker(model, spec, folder)
    except Exception:  # Whatever the cause, the model still runs on sentence-transformers.
        (folder / "export-failure.txt").write_text(traceback.format_exc(), "utf-8")
        spec = replace(spec, is_exported=False)
    gc.collect()  # Of the graphs that still map the weights.
    for file in (*folder.glob("*.bin"), *folder.glob("*.xml"), *folder.glob("*.json")):
        with file.open("r+b") as written:
            os.fsync(written.fileno())
            drop_from_cache(written.fileno())
    spec.save(folder)


def _is_downloaded(name: str, kind: Kind) -> bool:
    """Without these files a model still loads, with another pooling or with no vocabulary."""
    return _are_cached(name, ["tokenizer.json", "tokenizer_config.json", *["modules.json"] * (kind == "model")])


def _are_cached(name: str, files: list[str]) -> bool:
    """Or known not to exist."""
    from huggingface_hub import try_to_load_from_cache

    return os.path.isabs(name) or all(try_to_load_from_cache(name, file) is not None for file in files)


def _describe_model(name: str, model: Any) -> ModelSpec:
    reference = TorchRuntime(model)

    def embed(texts: Sequence[str], role: Role) -> Any:
        return unit(reference.run([[Piece(text, []) for text in texts]], role))

    def prompt(*names: str) -> str:
        known = (*names, model.default_prompt_name)
        return next((str(model.prompts[name] or "") for name in known if name in model.prompts), "")

    (special_ids,) = reference.tokenize([""])
    unknown_id = getattr(model.tokenizer, "unk_token_id", None)
    return ModelSpec(
        name=name,
        window=int(min(model.max_seq_length or WIDEST_WINDOW, WIDEST_WINDOW)),
        prompts={"query": prompt("query"), "document": prompt("document", "passage", "corpus")},
        pad_id=getattr(model.tokenizer, "pad_token_id", None) or 0,
        special_tokens=len(special_ids),
        unknown_id=None if unknown_id in special_ids else unknown_id,  # Some tokenizers use one token for all roles.
        is_exported=True,
        **measure(embed),
    )


def _export_model(model: Any, spec: ModelSpec, folder: Path) -> None:
    discard_integers(folder)  # Of a preparation that was cut short.
    export(model, model.preprocess(list(AWKWARD_TEXTS)), INPUTS, "sentence_embedding", folder)
    texts, reference = [*AWKWARD_TEXTS, *QUESTIONS, *ANSWERS], Embedder(spec, TorchRuntime(model))
    expected = np.concatenate([reference.embed(texts, role) for role in spec.prompts])

    def agreement(runtime: OpenVinoRuntime) -> Any:
        runtime.batch_tokens, runtime.length_step = sys.maxsize, None  # So that the shortest text is padded far.
        return np.vecdot(
            np.concatenate([Embedder(spec, runtime).embed(texts, role) for role in spec.prompts]), expected
        )

    if HAS_INTEGER_KERNELS and spec.window >= SHORT_TOKENS:
        try:
            quantize(folder, _varied_inputs(folder, spec))
            cosines = agreement(runtime := OpenVinoRuntime(folder, spec))
            is_close = (
                1 - cosines.mean() <= INTEGER_LOSS * (1 - spec.unrelated_cosine) and cosines.min() >= LEAST_IN_INTEGERS
            )
            if runtime.is_in_integers and is_close:
                return
            cause = (
                f"In integers it agrees with the reference to {cosines.mean()} in the mean, {cosines.min()} at least."
            )
        except Exception:
            cause = traceback.format_exc()
        (folder / "integer-failure.txt").write_text(cause, "utf-8")
        discard_integers(folder)
    if not (least := agreement(OpenVinoRuntime(folder, spec)).min()) >= SAME_VECTOR:
        raise ValueError(f"The export agrees with the reference only to a cosine of {least}.")


def _varied_inputs(folder: Path, spec: ModelSpec) -> list[list[Any]]:
    """Random tokens, common ones more often, stand in for the languages that the samples lack."""
    tokenizer, chance = Tokenizer.from_file(str(folder / TOKENIZER_FILE)), random.Random(0)
    size = tokenizer.get_vocab_size()
    texts = [tokenizer.decode([int(size * chance.random() ** 2) for _ in range(n)]) for n in RANDOM_TEXT_TOKENS]
    texts += [*VARIED_TEXTS, " ".join(VARIED_TEXTS[3:6])]
    prompts = [spec.prompts["query" if len(text) < 60 else "document"] for text in texts]
    rows = [tokenizer.encode(prompt + text).ids[: spec.window] for prompt, text in zip(prompts, texts, strict=True)]
    return [[np.array([row], np.int64), np.ones((1, len(row)), np.int64)] for row in rows]


def _describe_reranker(name: str, model: Any) -> RerankerSpec:
    logits = np.stack([reference_logits(model, question, ANSWERS) for question in QUESTIONS])
    # Any encoder loads as a cross-encoder, with a head of random weights.
    if logits.shape != IS_ANSWER.shape or np.mean(logits.argmax(axis=1) == IS_ANSWER.argmax(axis=1)) < 0.5:
        raise UnknownModelError(name)
    return RerankerSpec(
        name=name,
        window=int(min(model.max_seq_length or WIDEST_RERANKER_WINDOW, WIDEST_RERANKER_WINDOW)),
        pad_id=model.tokenizer.pad_token_id or 0,
        probe=reference_logits(model, PROBE_QUESTION, PROBE_ANSWERS).tolist(),
        takes_token_types="token_type_ids" in model.preprocess([QUESTIONS_AND_ANSWERS[0]]),
        scale=float(logits[IS_ANSWER].mean() - logits[~IS_ANSWER].mean()),
        is_exported=True,
    )


def _export_reranker(model: Any, spec: RerankerSpec, folder: Path) -> None:
    model.max_seq_length = spec.window
    example = model.preprocess([(PROBE_QUESTION, text) for text in AWKWARD_TEXTS])
    export(model, example, (*INPUTS, "token_type_ids") if spec.takes_token_types else INPUTS, "scores", folder)
    exported, texts = OpenVinoReranker(folder, spec), [*AWKWARD_TEXTS, *ANSWERS]
    for question in QUESTIONS[-2:]:
        if not agree(spec, exported.logits(question, texts), reference_logits(model, question, texts)):
            raise ValueError("The export's logits differ from the reference's.")


def _is_refused_by_hub(error: BaseException | None) -> bool:
    while error:
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403, 404):
            return True
        error = error.__cause__ or error.__context__
    return False


def _end_with_parent() -> None:
    os.read(0, 1)  # The parent's end of the pipe closes however the parent ends.
    os._exit(1)


def main(kind: str, name: str, folder_name: str, *flags: str) -> int:
    if "--with-parent" in flags:
        threading.Thread(target=_end_with_parent, daemon=True).start()
    folder = Path(folder_name)
    configure_libraries()
    try:
        with FileLock(folder / "prepare.lock"):
            if not (spec := folder / SPEC_FILE).exists() or f"--replace={spec.stat().st_mtime_ns}" in flags:
                prepare(cast(Kind, kind), name, folder)
    except UnknownModelError:
        return EXIT_WRONG_KIND
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        print(f"\n{cause}", file=sys.stderr)  # The parent reads the last line.
        return EXIT_UNKNOWN_MODEL if os.path.isabs(name) or _is_refused_by_hub(error) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
