"""The child process that downloads a model, exports it, and checks the export against sentence-transformers.

Usage: python -m whyrank.models.export NAME FOLDER [--with-parent]
"""

import os
import sys
import threading
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from whyrank.models.embedder import Embedder, Piece, unit
from whyrank.models.openvino_runtime import GRAPH_FILE, TOKENIZER_FILE, OpenVinoRuntime, import_openvino
from whyrank.models.samples import AWKWARD_TEXTS, QUESTIONS_AND_ANSWERS
from whyrank.models.spec import PROBE, SAME_VECTOR, ModelSpec, Role
from whyrank.models.torch_runtime import TorchRuntime, load_reference, plain_tokenizer

EXIT_UNKNOWN_MODEL = 3
MASKED_LOGIT = -30_000
"""Still finite in half precision."""
WIDEST_WINDOW = 2048
"""Attention's cost grows with the square of the length, so longer texts go in pieces whatever the model allows."""


def prepare(name: str, folder: Path) -> None:
    try:
        model = load_reference(name, "cpu", may_download=False)
    except Exception:
        model = load_reference(name, "cpu", may_download=True)
    reference = TorchRuntime(model)
    spec = _describe(name, model, reference)
    try:
        _export(model, folder)
        _check(Embedder(spec, OpenVinoRuntime(folder, spec)), Embedder(spec, reference))
    except Exception:  # Whatever the cause, the model still runs on sentence-transformers.
        (folder / "export-failure.txt").write_text(traceback.format_exc(), "utf-8")
        spec = replace(spec, is_exported=False)
    spec.save(folder)


def _describe(name: str, model: Any, reference: TorchRuntime) -> ModelSpec:
    def embed(texts: tuple[str, ...], role: Role) -> Any:
        return unit(reference.run([[Piece(text, []) for text in texts]], role))

    def prompt(*names: str) -> str:
        known = (*names, model.default_prompt_name)
        return next((str(model.prompts[name] or "") for name in known if name in model.prompts), "")

    questions, answers = zip(*QUESTIONS_AND_ANSWERS, strict=True)
    cosines = embed(questions, "query") @ embed(answers, "document").T
    is_answer = np.eye(len(questions), dtype=bool)
    return ModelSpec(
        name=name,
        window=int(min(model.max_seq_length or WIDEST_WINDOW, WIDEST_WINDOW)),
        prompts={"query": prompt("query"), "document": prompt("document", "passage", "corpus")},
        pad_id=getattr(model.tokenizer, "pad_token_id", None) or 0,
        probe=embed((PROBE,), "document")[0].tolist(),
        unrelated_cosine=float(cosines[~is_answer].mean()),
        related_cosine=float(cosines[is_answer].mean()),
        is_exported=True,
    )


def _export(model: Any, folder: Path) -> None:
    import torch

    class WithPooling(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
            return self.model({"input_ids": input_ids, "attention_mask": attention_mask})["sentence_embedding"]

    tokenizer = plain_tokenizer(model)
    if tokenizer is None:
        raise ValueError("The tokenizer needs transformers to run.")
    tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)
    openvino = import_openvino()
    example = model.preprocess(list(AWKWARD_TEXTS))  # Unequal lengths, so that the trace keeps the mask.
    with torch.no_grad():
        graph = openvino.convert_model(
            WithPooling().eval(),
            example_input=(example["input_ids"], example["attention_mask"]),
            input=[([-1, -1], openvino.Type.i64)] * 2,
        )
    _soften_masks(openvino, graph)
    openvino.save_model(graph, folder / GRAPH_FILE)


def _soften_masks(openvino: Any, graph: Any) -> None:
    """Under sliding attention, padding far from any word may attend to nothing, which OpenVINO turns into NaN."""
    softened: dict[str, Any] = {}
    for node in graph.get_ordered_ops():
        if node.get_type_name() == "ScaledDotProductAttention" and node.get_input_size() > 3:
            mask = node.input_value(3)
            if mask.get_element_type() == openvino.Type.boolean:
                name = f"{mask.get_node().get_name()}:{mask.get_index()}"
                if name not in softened:
                    softened[name] = openvino.opset13.select(mask, np.float32(0), np.float32(MASKED_LOGIT))
                node.input(3).replace_source_output(softened[name].output(0))
    graph.validate_nodes_and_infer_types()


def _check(exported: Embedder, reference: Embedder) -> None:
    texts = [*AWKWARD_TEXTS, *(text for pair in QUESTIONS_AND_ANSWERS for text in pair)]
    exported.runtime.batch_tokens = sys.maxsize  # One batch, so that the shortest text is padded to the longest.
    for role in exported.spec.prompts:
        agreement = np.vecdot(exported.embed(texts, role), reference.embed(texts, role)).min()
        if not agreement >= SAME_VECTOR:
            raise ValueError(f"The export agrees with the reference only to a cosine of {agreement}.")


def _is_refused_by_hub(error: BaseException | None) -> bool:
    while error:
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403, 404):
            return True
        error = error.__cause__ or error.__context__
    return False


def _end_with_parent() -> None:
    os.read(0, 1)  # The parent's end of the pipe closes however the parent ends.
    os._exit(1)


def main(name: str, folder_name: str, *flags: str) -> int:
    if "--with-parent" in flags:
        threading.Thread(target=_end_with_parent, daemon=True).start()
    folder = Path(folder_name)
    try:
        with FileLock(folder / "prepare.lock"):
            if ModelSpec.load(folder) is None:
                prepare(name, folder)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        print(f"\n{cause}", file=sys.stderr)  # The parent reads the last line.
        return EXIT_UNKNOWN_MODEL if os.path.isabs(name) or _is_refused_by_hub(error) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
