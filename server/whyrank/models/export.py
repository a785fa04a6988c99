"""A PyTorch model to an OpenVINO graph and a tokenizer file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from whyrank.models.graph import GRAPH_FILE, TOKENIZER_FILE, import_openvino
from whyrank.models.torch_runtime import plain_tokenizer

MASKED_LOGIT = -30_000
"""Still finite in half precision."""


def export(model: Any, example: Mapping[str, Any], inputs: tuple[str, ...], output: str, folder: Path) -> None:
    """The example's texts must be of unequal length, so that the trace keeps the mask."""
    import torch

    class WithHead(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *tensors: torch.Tensor) -> Any:
            return self.model(dict(zip(inputs, tensors, strict=True)))[output]

    tokenizer = plain_tokenizer(model)
    if tokenizer is None:
        raise ValueError("The tokenizer needs transformers to run.")
    tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)
    openvino = import_openvino()
    with torch.no_grad():
        any_shape = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
        tensors = tuple(example[name] for name in inputs)
        program = torch.export.export(WithHead().eval(), tensors, dynamic_shapes=((any_shape,) * len(inputs),))
        graph = openvino.convert_model(program)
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
