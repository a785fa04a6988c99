"""The child process that downloads a model, exports it, and checks the export against sentence-transformers.

Usage: python -m whyrank.models.preparation model|reranker NAME FOLDER [--with-parent]
"""

import os
import sys
import threading
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from filelock import FileLock

from whyrank.errors import UnknownModelError
from whyrank.models.embedder import Embedder, Piece, unit
from whyrank.models.export import export
from whyrank.models.openvino_runtime import OpenVinoRuntime
from whyrank.models.reranker import PROBE_ANSWERS, PROBE_QUESTION, OpenVinoReranker, agree, reference_logits
from whyrank.models.samples import AWKWARD_TEXTS, QUESTIONS_AND_ANSWERS
from whyrank.models.spec import PROBE, SAME_VECTOR, SPEC_FILE, Kind, ModelSpec, RerankerSpec, Role, Spec
from whyrank.models.torch_runtime import TorchRuntime, load_reference

EXIT_UNKNOWN_MODEL, EXIT_WRONG_KIND = 3, 4
WIDEST_WINDOW = 2048
"""Attention's cost grows with the square of the length, so longer texts go in pieces whatever the model allows."""
WIDEST_RERANKER_WINDOW = 512
INPUTS = ("input_ids", "attention_mask")
QUESTIONS, ANSWERS = zip(*QUESTIONS_AND_ANSWERS, strict=True)
IS_ANSWER = np.eye(len(QUESTIONS), dtype=bool)


def prepare(kind: Kind, name: str, folder: Path) -> None:
    try:
        model = load_reference(name, "cpu", may_download=False, kind=kind)
    except Exception:
        model = load_reference(name, "cpu", may_download=True, kind=kind)
    spec: Spec = _describe_model(name, model) if kind == "model" else _describe_reranker(name, model)
    try:
        if isinstance(spec, ModelSpec):
            _export_model(model, spec, folder)
        elif isinstance(spec, RerankerSpec):
            _export_reranker(model, spec, folder)
    except Exception:  # Whatever the cause, the model still runs on sentence-transformers.
        (folder / "export-failure.txt").write_text(traceback.format_exc(), "utf-8")
        spec = replace(spec, is_exported=False)
    spec.save(folder)


def _describe_model(name: str, model: Any) -> ModelSpec:
    reference = TorchRuntime(model)

    def embed(texts: tuple[str, ...], role: Role) -> Any:
        return unit(reference.run([[Piece(text, []) for text in texts]], role))

    def prompt(*names: str) -> str:
        known = (*names, model.default_prompt_name)
        return next((str(model.prompts[name] or "") for name in known if name in model.prompts), "")

    cosines = embed(QUESTIONS, "query") @ embed(ANSWERS, "document").T
    (special_ids,) = reference.tokenize([""])
    unknown_id = getattr(model.tokenizer, "unk_token_id", None)
    return ModelSpec(
        name=name,
        window=int(min(model.max_seq_length or WIDEST_WINDOW, WIDEST_WINDOW)),
        prompts={"query": prompt("query"), "document": prompt("document", "passage", "corpus")},
        pad_id=getattr(model.tokenizer, "pad_token_id", None) or 0,
        special_tokens=len(special_ids),
        unknown_id=None if unknown_id in special_ids else unknown_id,  # Some tokenizers use one token for all roles.
        probe=embed((PROBE,), "document")[0].tolist(),
        unrelated_cosine=float(cosines[~IS_ANSWER].mean()),
        related_cosine=float(cosines[IS_ANSWER].mean()),
        is_exported=True,
    )


def _export_model(model: Any, spec: ModelSpec, folder: Path) -> None:
    export(model, model.preprocess(list(AWKWARD_TEXTS)), INPUTS, "sentence_embedding", folder)
    exported, reference = Embedder(spec, OpenVinoRuntime(folder, spec)), Embedder(spec, TorchRuntime(model))
    texts = [*AWKWARD_TEXTS, *QUESTIONS, *ANSWERS]
    # One batch, so that the shortest text is padded to the longest.
    exported.runtime.batch_tokens, exported.runtime.length_step = sys.maxsize, None
    for role in spec.prompts:
        agreement = np.vecdot(exported.embed(texts, role), reference.embed(texts, role)).min()
        if not agreement >= SAME_VECTOR:
            raise ValueError(f"The export agrees with the reference only to a cosine of {agreement}.")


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
    try:
        with FileLock(folder / "prepare.lock"):
            if not (folder / SPEC_FILE).exists():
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
