"""Where a search's time goes, and how near the model's arithmetic comes to the CPU's limit."""

import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from sqlite3 import connect
from unittest.mock import patch

import numpy as np

from common import header, row
from whyrank.engine import Engine
from whyrank.indexing.preparation import text_to_embed
from whyrank.models.embedder import Embedder
from whyrank.models.graph import INTEGER_GRAPH_FILE, MOST_STREAMS, import_openvino
from whyrank.models.loading import LoadingModel
from whyrank.models.spec import prepared_folder
from whyrank.retrieval import search
from whyrank.retrieval.ranking import Ranking
from whyrank.retrieval.vector_list import VectorList

STEPS = {
    "The whole search": (Engine, "search"),
    "The model": (Embedder, "embed_query"),
    "The vector list": (VectorList, "top"),
    "The keyword list, beside those two": (search, "_look_up"),
    "Scoring each list's candidates in the other, and fusing": (Ranking, "fused"),
    "Reading and choosing the hits": (search, "choose"),
    "Excerpts and the reply": (search, "build_reply"),
}
SEARCHES, PASSAGES, ROUNDS = 200, 120, 3


def report(index, queries):
    print("\n## Where the time goes\n")
    with Engine(index, whole_index=True) as engine:
        name = engine.load_model()
        steps_of_a_search(engine, queries)
    with closing(connect(index / "catalog.sqlite")) as db:
        rows = db.execute("SELECT context, text FROM passages ORDER BY public_id LIMIT ?", (PASSAGES,)).fetchall()
    arithmetic(LoadingModel(name).get(None), [text_to_embed(*each) for each in rows])


def steps_of_a_search(engine, queries):
    spent = defaultdict(lambda: [0.0] * SEARCHES)

    def timing(step, work):
        def timed(*given, **options):
            started = time.perf_counter()
            try:
                return work(*given, **options)
            finally:
                spent[step][turn] += time.perf_counter() - started

        return timed

    with ExitStack() as stack:
        for step, (owner, name) in STEPS.items():
            stack.enter_context(patch.object(owner, name, timing(step, getattr(owner, name))))
        for turn in range(SEARCHES):  # noqa: B007
            engine.search(queries.usual())
    header("Step", "Median, ms")
    for step in STEPS:
        row(step, f"{1000 * statistics.median(spent[step]):.2f}")


def arithmetic(embedder, texts):
    """The limit is what the same runtime reaches on one large 8-bit product a core, measured in turn with the model."""
    if not getattr(embedder.runtime, "is_in_integers", False):
        return
    openvino = import_openvino()
    graph = openvino.Core().read_model(prepared_folder(embedder.spec.name) / INTEGER_GRAPH_FILE)
    nodes = graph.get_ordered_ops()
    layers = [n for n in nodes if n.get_type_name() == "MatMul" and n.get_output_partial_shape(0)[1].is_dynamic]
    weights = sum(np.prod(layer.input_value(1).get_shape()) for layer in layers)
    attentions = sum(node.get_type_name() == "ScaledDotProductAttention" for node in nodes)
    lengths = np.array([len(ids) for ids in embedder.runtime.tokenize(texts)])
    pieces = np.ceil(lengths / embedder.spec.window)
    work = weights * lengths.sum() + 2 * attentions * len(embedder.spec.probe) * (lengths**2 / pieces).sum()
    embedder.embed(texts, "document")
    limit, rates = _limit(openvino), []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        embedder.embed(texts, "document")
        rates.append((1 / (time.perf_counter() - started), limit()))
    rate, most = np.median(rates, axis=0)
    print(
        f"\nEmbedding {lengths.sum() * rate:,.0f} tokens a second takes {work * rate / 1e9:.0f} billion multiply-adds, "
        f"{work * rate / most:.0%} of the limit of {most / 1e9:.0f}."
    )


def _limit(openvino, rows=512, width=1024, repeats=300):
    ops, given = openvino.opset13, np.ones((rows, width), np.float32)
    limits = [ops.constant(np.float32(end)) for end in (-128, 127) * 2]
    value = start = ops.parameter([rows, width], np.float32)
    for seed in range(4):
        whole = np.random.default_rng(seed).integers(-127, 127, (width, width), np.int8)
        weights = ops.multiply(ops.convert(ops.constant(whole), "f32"), ops.constant(np.float32(1e-3)))
        value = ops.matmul(ops.fake_quantize(value, *limits, 256), weights, False, True)
    settings = {"NUM_STREAMS": MOST_STREAMS, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    model = openvino.Core().compile_model(openvino.Model([value], [start]), "CPU", settings)

    def run(request):
        for _ in range(repeats // 4):
            request.infer([given], share_inputs=True, share_outputs=True)

    def measure():
        requests, started = [model.create_infer_request() for _ in range(MOST_STREAMS)], time.perf_counter()
        with ThreadPoolExecutor(MOST_STREAMS) as pool:
            list(pool.map(run, requests))
        return MOST_STREAMS * repeats * rows * width**2 / (time.perf_counter() - started)

    return measure
