"""An exported graph's linear layers in 8-bit integers, which many CPUs multiply twice as fast as half precision.

No scale depends on another text of the batch, so a vector still depends on its own text alone.
"""

import filecmp
import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from whyrank.models.graph import GRAPH_FILE, INTEGER_GRAPH_FILE, SHORT_GRAPH_FILE, SHORT_TOKENS, import_openvino
from whyrank.models.rewrites import pool_early, separate_gates, weights_of

type Floats = NDArray[np.float32]

GREATEST = 127
HEADROOM = 1.1
"""Over the largest input that the examples gave."""
SHARES_MOVED = (0.3, 0.4, 0.5, 0.6, 0.7)
ROWS_AN_EXAMPLE = 12


def quantize(folder: Path, examples: Iterable[list[NDArray[np.int64]]]) -> None:
    """The examples are single texts without padding."""
    openvino = import_openvino()
    graph = openvino.Core().read_model(folder / GRAPH_FILE)
    separate_gates(graph)
    groups = _layers_by_input(graph)
    seen = _inputs_seen(graph, [layers[0].input_value(0) for layers in groups], examples)
    pool_early(graph)
    for layers, (peaks, rows) in zip(groups, seen, strict=True):
        _quantize_layers(layers, peaks, rows)
    graph.validate_nodes_and_infer_types()
    openvino.save_model(graph, folder / INTEGER_GRAPH_FILE, compress_to_fp16=False)
    graph.reshape({value: [1, SHORT_TOKENS] for value in graph.inputs})
    openvino.save_model(graph, folder / SHORT_GRAPH_FILE, compress_to_fp16=False)
    _keep_once(*((folder / name).with_suffix(".bin") for name in (INTEGER_GRAPH_FILE, SHORT_GRAPH_FILE)))


def discard_integers(folder: Path) -> None:
    shutil.rmtree(folder / "compiled", ignore_errors=True)
    for name in (SHORT_GRAPH_FILE, INTEGER_GRAPH_FILE):
        for suffix in (".xml", ".bin"):
            with suppress(OSError):  # Windows keeps the weights while they are mapped.
                (folder / name).with_suffix(suffix).unlink()


def _keep_once(original: Path, copy: Path) -> None:
    if filecmp.cmp(original, copy, shallow=False):
        with suppress(OSError):  # Not every file system has links.
            (link := copy.with_suffix(".link")).hardlink_to(original)
            link.replace(copy)


def _layers_by_input(graph: Any) -> list[list[Any]]:
    groups = defaultdict(list)
    for node in graph.get_ordered_ops():
        if weights_of(node) is not None:
            groups[node.input_value(0).get_node().get_name(), node.input_value(0).get_index()].append(node)
    return list(groups.values())


def _inputs_seen(
    graph: Any, values: list[Any], examples: Iterable[list[NDArray[np.int64]]]
) -> list[tuple[Floats, Floats]]:
    """For each value, the greatest size of each channel, and some tokens' rows."""
    openvino = import_openvino()
    watched = openvino.Model([openvino.opset13.result(value) for value in values], graph.get_parameters())
    request = openvino.Core().compile_model(watched, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}).create_infer_request()
    peaks: list[Any] = [0] * len(values)
    rows: list[list[Floats]] = [[] for _ in values]
    for example in examples:
        for at, (tokens,) in enumerate(request.infer(example).to_tuple()):
            peaks[at] = np.maximum(peaks[at], np.abs(tokens).max(axis=0))
            rows[at].append(tokens[:: max(1, len(tokens) // ROWS_AN_EXAMPLE)].copy())
    return [(peak, np.concatenate(some)) for peak, some in zip(peaks, rows, strict=True)]


def _quantize_layers(layers: list[Any], peaks: Floats, rows: Floats) -> None:
    """They share their input."""
    ops = import_openvino().opset13

    def constant(value: ArrayLike) -> Any:
        return ops.constant(np.asarray(value, np.float32))

    matrices = [weights for layer in layers if (weights := weights_of(layer)) is not None]
    # Other inputs are normalised, or means of such. What a feed-forward block narrows again has no bound, and differs
    # a hundredfold from token to token, so each token gets a scale of its own.
    is_unbounded = len(matrices[0]) < len(peaks)
    spans = _channel_spans(np.concatenate(matrices), peaks, rows, is_unbounded)
    scaled, size = ops.multiply(layers[0].input_value(0), constant(GREATEST / spans[None, None])), None
    if is_unbounded:
        last = ops.constant([-1])
        size = ops.maximum(ops.reduce_max(scaled, last, True), ops.negative(ops.reduce_min(scaled, last, True)))
        size = ops.add(ops.multiply(size, constant(1 / GREATEST)), constant(1e-12))
        scaled = ops.multiply(scaled, ops.divide(constant(1), size))
    limits = constant(-GREATEST - 1), constant(GREATEST)
    integers = ops.fake_quantize(scaled, *limits, *limits, 2 * GREATEST + 2)
    for layer, weights in zip(layers, matrices, strict=True):
        whole, steps = _rounded(weights * spans / GREATEST)
        stored = ops.multiply(ops.convert(ops.constant(whole.astype(np.int8)), "f32"), constant(steps))
        product = ops.matmul(integers, stored, False, True)
        layer.output(0).replace((product if size is None else ops.multiply(product, size)).output(0))


def _channel_spans(weights: Floats, peaks: Floats, rows: Floats, is_per_token: bool) -> Floats:
    """The input of each channel that counts as 127.

    A few channels are far larger than the rest. Part of that is moved into the weights, as in SmoothQuant (Xiao and
    others, 2023), and the share is the one that loses least on the example rows.
    """
    peaks = np.maximum(peaks, 0.7 * np.median(peaks) + 1e-6)  # A channel that stayed quiet may not on other text.
    exact, weight_peaks = rows @ weights.T, np.abs(weights).max(axis=0) + 1e-6

    def spans_for(share: float) -> Floats:
        smoothing = peaks**share / weight_peaks ** (1 - share)
        return np.asarray(smoothing * (peaks / smoothing).max() * HEADROOM, np.float32)

    def loss(spans: Floats) -> float:
        inputs = np.multiply(*_rounded(rows / spans)) if is_per_token else np.rint(rows / spans * GREATEST) / GREATEST
        errors = np.square(inputs @ np.multiply(*_rounded(weights * spans)).T - exact).sum(axis=1)
        return float((errors / (np.square(exact).sum(axis=1) + 1e-12)).mean())

    return min(map(spans_for, SHARES_MOVED), key=loss)


def _rounded(matrix: Floats) -> tuple[Floats, Floats]:
    """Whole numbers, and the step of each row."""
    steps = np.asarray(np.abs(matrix).max(axis=1, keepdims=True) / GREATEST + 1e-30, np.float32)
    return np.rint(matrix / steps), steps
