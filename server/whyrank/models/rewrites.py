"""Changes to an exported graph that leave its result as it is and save work."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyrank.models.graph import import_openvino

PER_TOKEN = frozenset({"Add", "Multiply", "Gelu", "Swish", "Relu"})


def weights_of(node: Any) -> NDArray[np.float32] | None:
    """A row for each output, if the node is a linear layer over a batch of tokens."""
    if node.get_type_name() != "MatMul" or node.get_transpose_a() or _rank(node.input_value(0)) != 3:
        return None
    constant = _constant_behind(node.input_value(1))
    if constant is None or _rank(constant.output(0)) != 2:
        return None
    weights = np.asarray(constant.get_data(dtype=np.float32, copy=True))
    return weights if node.get_transpose_b() else weights.T


def separate_gates(graph: Any) -> None:
    """A layer whose output is cut in two becomes two layers, so that nothing is copied and the gate is fused in."""
    ops = import_openvino().opset13
    for layer in graph.get_ordered_ops():
        if (weights := weights_of(layer)) is not None and (halves := _halves(layer, len(weights))):
            for half, share in zip(halves, np.split(weights, 2), strict=True):
                product = ops.matmul(layer.input_value(0), ops.constant(share.copy()), False, True)
                half.output(0).replace(product.output(0))
    graph.validate_nodes_and_infer_types()


def pool_early(graph: Any) -> None:
    """Where one token stands for the text, only that one goes through what follows the last attention."""
    ops, nodes = import_openvino().opset13, graph.get_ordered_ops()
    kinds = [node.get_type_name() for node in nodes]
    if "ScaledDotProductAttention" not in kinds:
        return
    late: set[str] = set()
    attention = nodes[len(kinds) - 1 - kinds[::-1].index("ScaledDotProductAttention")].get_name()
    for node in nodes:
        if any(value.get_node().get_name() in {attention, *late} for value in node.input_values()):
            late.add(node.get_name())
    picks = [node for node in nodes if node.get_name() in late and node.get_type_name() == "GatherElements"]
    if len(picks) != 1 or picks[0].get_axis() != 1:
        return
    positions = ops.reduce_max(picks[0].input_value(1), ops.constant([2]), False)
    narrowed: dict[tuple[str, int], Any] = {}

    def of_one_token(value: Any) -> Any:
        node = value.get_node()
        key = (node.get_name(), value.get_index())
        if key not in narrowed and _constant_behind(value) is None:
            is_per_token = node.get_type_name() in {*PER_TOKEN, "MVN"} or weights_of(node) is not None
            if node.get_name() in late and is_per_token:
                for given in node.inputs():
                    given.replace_source_output(of_one_token(given.get_source_output()))
                narrowed[key] = value
            else:
                narrowed[key] = ops.gather(value, positions, ops.constant(1), batch_dims=1).output(0)
        return narrowed.get(key, value)

    picks[0].output(0).replace(of_one_token(picks[0].input_value(0)))
    graph.validate_nodes_and_infer_types()


def _halves(layer: Any, width: int) -> list[Any]:
    """The two slices that `chunk` makes of the layer's output, in order, if nothing else reads it."""
    nodes = (given.get_node() for given in layer.output(0).get_target_inputs())
    readers = [node for node in nodes if node.get_type_name() != "ShapeOf"]
    is_half = (node.get_type_name() == "Slice" and node.output(0).partial_shape[-1] == width // 2 for node in readers)
    if len(readers) != 2 or width % 2 or not all(is_half):
        return []
    return sorted(readers, key=lambda node: not _is_zero(node.input_value(1)))


def _is_zero(value: Any) -> bool:
    return (constant := _constant_behind(value)) is not None and not constant.get_data().any()


def _constant_behind(value: Any) -> Any | None:
    node = value.get_node()
    while node.get_type_name() == "Convert":
        node = node.input_value(0).get_node()
    return node if node.get_type_name() == "Constant" else None


def _rank(value: Any) -> int:
    rank = value.get_partial_shape().rank
    return int(rank.get_length()) if rank.is_static else -1
