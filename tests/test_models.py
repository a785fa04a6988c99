import json
import locale
import os
import shutil
import subprocess
import sys
from itertools import chain

import numpy as np
import pytest

from support import MODEL, OTHER_MODEL, found, inline, prose, wait_until
from whyrank.errors import ModelError, ModelMismatchError, UnknownModelError
from whyrank.models import loading
from whyrank.models.embedder import Embedder
from whyrank.models.loading import LoadingModel
from whyrank.models.openvino_runtime import HAS_INTEGER_KERNELS, OpenVinoRuntime
from whyrank.models.spec import DEFAULT_MODEL, prepared_folder
from whyrank.models.torch_runtime import TorchRuntime, load_reference

TEXTS = ["hi", "Wann fährt der nächste Zug? 下一班火车几点开？", "def f(x):\n\treturn x ** 2", prose(0, 110)]
with_each_model = pytest.mark.parametrize("name", [MODEL, pytest.param(DEFAULT_MODEL, marks=pytest.mark.slow)])
WATCHED_RUN = """
import json, sys
connections = []
sys.addaudithook(lambda event, args: event in ("socket.connect", "socket.getaddrinfo") and connections.append(event))
from whyrank.engine import Engine
with Engine(sys.argv[1], model=sys.argv[2]) as engine:
    engine.ingest(documents=[{"id": "a", "text": "walnut"}])
    ranks = engine.search("walnut")["results"][0]["ranks"]
print(json.dumps([ranks, connections, [name for name in ("torch", "openvino_telemetry") if sys.modules.get(name)]]))
"""


def load(name):
    return LoadingModel(name).get(None)


def local_copy(folder, **changes):
    model = load_reference(MODEL, "cpu", may_download=True)
    for name, value in changes.items():
        setattr(model, name, value)
    return model, str(folder)


def agreement(embedder, reference, texts):
    queries = np.vecdot(embedder.embed(texts, "query"), reference.encode_query(texts, normalize_embeddings=True))
    passages = reference.encode_document(texts, normalize_embeddings=True)
    return min(queries.min(), np.vecdot(embedder.embed(texts, "document"), passages).min())


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WHYRANK_CACHE", str(tmp_path / "cache"))


@with_each_model
def test_the_fast_path_agrees_with_sentence_transformers(name):
    embedder, reference = load(name), load_reference(name, "cpu", may_download=True)
    assert embedder.runtime.is_in_integers == HAS_INTEGER_KERNELS
    assert agreement(embedder, reference, TEXTS[:1]) > 0.985
    assert agreement(embedder, reference, [*TEXTS[1:], *(prose(n, 3 + 4 * n) for n in range(30))]) > 0.99


@with_each_model
def test_a_vector_depends_on_its_own_text_alone(name):
    embedder, texts = load(name), [prose(n, 5 + n % 9) for n in range(60)]
    together = embedder.embed(texts, "document")
    assert all((embedder.embed([texts[n]], "document")[0] == together[n]).all() for n in range(0, 60, 7))
    for text in (texts[0], prose(0, 50), prose(0, 3000)):
        assert embedder.embed_query(text).vector == pytest.approx(embedder.embed([text], "query")[0], abs=1e-6)


def test_integers_that_give_wrong_vectors_here_are_passed_over(tmp_path):
    spec = load(MODEL).spec
    folder = shutil.copytree(prepared_folder(MODEL), tmp_path / "model", ignore=shutil.ignore_patterns("compiled"))
    weights = np.memmap(folder / "short.bin", np.uint8, "r+")
    weights[-4_000_000:-3_000_000:2] = 0
    weights.flush()
    embedder = Embedder(spec, OpenVinoRuntime(folder, spec))
    assert not embedder.runtime.is_in_integers
    assert agreement(embedder, load_reference(MODEL, "cpu", may_download=True), TEXTS) > 0.999


@pytest.mark.slow
def test_a_local_model_runs_with_its_own_prompts_and_pooling(tmp_path, own_cache):
    model, folder = local_copy(tmp_path / "model", prompts={"query": "question: ", "document": "answer: "})
    model[1].pooling_mode = "max"
    model.save(folder)
    embedder = load(folder)
    assert isinstance(embedder.runtime, OpenVinoRuntime)
    assert agreement(embedder, model, TEXTS) > 0.985
    assert embedder.embed(["hi"], "document")[0] @ load_reference(MODEL, "cpu", may_download=True).encode("hi") < 0.9


@pytest.mark.slow
def test_a_model_that_will_not_export_runs_on_sentence_transformers(tmp_path, own_cache, open_engine):
    model, folder = local_copy(tmp_path / "model", prompts={"query": "Find what answers this: ", "document": ""})
    model[1].include_prompt = False  # The export cannot know the prompt's length.
    model.save(folder)
    embedder = load(folder)
    assert isinstance(embedder.runtime, TorchRuntime)
    assert agreement(embedder, model, TEXTS) > 0.9999
    engine = open_engine(model=folder)
    engine.ingest(documents=inline({"food": "Simmer the soup.", "tax": "File your return."}))
    assert found(engine, "cooking", mode="vector") == ["food", "tax"]


def test_all_of_a_text_is_embedded_and_the_window_is_never_exceeded(monkeypatch):
    embedder, seen, run = load(MODEL), [], OpenVinoRuntime.run
    monkeypatch.setattr(
        OpenVinoRuntime, "run", lambda self, batches, role: seen.extend(chain(*batches)) or run(self, batches, role)
    )
    for text in (" ".join(f"w{n}" for n in range(700)), "明天讨论部署方案" * 90):
        seen.clear()
        embedder.embed([text], "document")
        assert max(len(piece.token_ids) for piece in seen) <= 256 < sum(len(piece.token_ids) for piece in seen)
        assert sorted("".join(piece.text for piece in seen)) == sorted(text)


def test_the_end_of_a_long_passage_can_be_found_by_meaning(engine):
    ending = " The physician prescribed antibiotics for the patient's lung infection." * 3
    engine.ingest(documents=inline({f"d{n}": prose(n, 250) + ending * (n == 3) for n in range(6)}))
    assert found(engine, "doctor treats pneumonia", mode="vector")[0] == "d3"


def test_a_prepared_model_needs_no_torch_and_makes_no_connection(tmp_path):
    command = [sys.executable, "-c", WATCHED_RUN, str(tmp_path / "index"), MODEL]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"WHYRANK_DEVICE": "cpu"}, check=True)
    assert json.loads(done.stdout) == [{"keyword": 1, "vector": 1}, [], []]


@pytest.mark.slow
@pytest.mark.parametrize("instructions", ["AVX2", "AVX2_VNNI", "AVX512_CORE"])
def test_an_older_cpu_gives_the_same_vectors(instructions):
    code = "import sys; from whyrank.models.loading import LoadingModel as M; model = M(sys.argv[1]).get(None)\n"
    code += "print([model.embed(sys.argv[2:], role).tolist() for role in ('query', 'document')])"
    older = os.environ | {"ONEDNN_MAX_CPU_ISA": instructions, "WHYRANK_DEVICE": "cpu"}
    vectors = json.loads(subprocess.check_output([sys.executable, "-c", code, MODEL, *TEXTS[2:]], env=older))
    assert np.vecdot(load_reference(MODEL, "cpu", may_download=True).encode(TEXTS[2:]), vectors).min() > 0.99


@pytest.mark.slow
def test_a_downloaded_model_is_prepared_without_asking_the_hub(hub, own_cache, monkeypatch):
    load_reference(MODEL, "cpu", may_download=True)
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    assert isinstance(load(MODEL).runtime, OpenVinoRuntime)
    assert hub.requests == []


def test_an_unknown_model_is_named_and_not_remembered(hub, own_cache, open_engine, monkeypatch, tmp_path):
    with pytest.raises(UnknownModelError, match="no model folder"):
        open_engine(model="./typo")
    with monkeypatch.context() as patch:
        patch.setenv("HF_ENDPOINT", hub.url)
        engine = open_engine(model="nobody/typo")
        job = engine.ingest(documents=inline({"memo": "walnut"}))
    assert job["state"] == "failed" and "Unknown model: nobody/typo" in job["error"]
    reply = engine.search("walnut")
    assert reply["results"][0]["ranks"] == {"keyword": 1} and "Unknown model" in reply["notes"][1]
    with pytest.raises(UnknownModelError):
        engine.search("walnut", mode="vector")
    engine.close()
    assert open_engine(model=None).status()["model"] == DEFAULT_MODEL


def test_a_mirrors_endless_timeout_does_not_break_a_download(hub):
    code = "from whyrank.models.torch_runtime import configure_libraries; configure_libraries()\n"
    code += "from huggingface_hub import hf_hub_download; hf_hub_download('nobody/typo', 'config.json')"
    env = os.environ | {"HF_ENDPOINT": hub.url, "HF_HUB_ETAG_TIMEOUT": "1500000000"}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert "404" in done.stderr and "OverflowError" not in done.stderr


def test_an_index_remembers_its_model_and_never_mixes_in_another(engine, open_engine):
    engine.ingest(documents=inline({"memo": "walnut"}))
    assert open_engine(model=None).status()["model"] == open_engine(model="all-MiniLM-L6-v2").status()["model"] == MODEL
    with pytest.raises(ModelMismatchError, match=f"whyrank reindex --model {OTHER_MODEL}"):
        open_engine(model=OTHER_MODEL)
    assert found(engine, "nut", mode="vector") == ["memo"]


@pytest.mark.slow
def test_a_model_that_changed_in_place_is_noticed_and_reindex_changes_its_width(tmp_path, own_cache, open_engine):
    from sentence_transformers.sentence_transformer.modules import Dense

    model, folder = local_copy(tmp_path / "model")
    model.save(folder)
    open_engine(model=folder).ingest(documents=inline({"memo": "walnut"}))
    shutil.rmtree(folder)
    model.append(Dense(384, 64)).save(folder)
    engine = open_engine(model=folder)
    assert "has changed since" in engine.search("walnut")["notes"][0]
    engine.reindex()
    assert engine.search("walnut")["results"][0]["ranks"] == {"keyword": 1, "vector": 1}


def test_loading_a_model_never_changes_the_programs_locale():
    models, seen = [LoadingModel(MODEL) for _ in range(2)], {locale.setlocale(locale.LC_ALL)}
    wait_until(lambda: seen.add(locale.setlocale(locale.LC_ALL)) or all(each.get(0) for each in models))
    assert len(seen) == 1


def test_a_gpu_that_cannot_be_used_is_an_error_only_if_it_was_named(monkeypatch):
    monkeypatch.setattr(loading, "chosen_device", lambda: "cuda:99")
    monkeypatch.delenv("WHYRANK_DEVICE", raising=False)
    assert isinstance(load(MODEL).runtime, OpenVinoRuntime)
    monkeypatch.setenv("WHYRANK_DEVICE", "cuda:99")
    with pytest.raises(ModelError, match=r"cannot run on cuda:99: .* Change or unset WHYRANK_DEVICE"):
        load(MODEL)
