"""An OpenAI-compatible embedding server on loopback, which runs a real model on sentence-transformers."""

import base64
import json
import threading
from contextlib import contextmanager
from functools import cache

from servers import Quiet, serving
from support import MODEL
from whyrank.models.torch_runtime import load_reference

KEY = "sk-test-4f9a1c77e2"
_running = threading.Lock()


@cache
def reference(name):
    return load_reference(name, "cpu", may_download=True)


class Handler(Quiet):
    def do_POST(self):
        own, asked = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        own.requests.append({"path": self.path, "key": self.headers["Authorization"], **asked})
        texts = [asked["input"]] if isinstance(asked["input"], str) else asked["input"]
        own.answers.wait()
        if own.is_down:
            return self.connection.close()
        if own.failures:
            return self.refuse(own.failures.pop(), "Try again.")
        if self.path != "/v1/embeddings" or asked["model"] != "small":
            return self.refuse(404, "No such model.")
        if self.headers["Authorization"] != f"Bearer {KEY}":
            return self.refuse(401, f"Incorrect key: {self.headers['Authorization']}")
        if forbidden := next((text for text in texts if "forbidden" in text), None):
            return self.refuse(own.refusal, f"Not allowed: {forbidden}")
        if len(texts) > own.most_texts or max(map(len, texts)) > own.longest:
            return self.refuse(413, "The input has too many tokens.")
        with _running:
            vectors = reference(own.model).encode(texts) * 3
        is_packed = asked.get("encoding_format") == "base64" and not own.sends_lists
        data = [
            {"object": "embedding", "index": at, "embedding": base64.b64encode(v).decode() if is_packed else v.tolist()}
            for at, v in enumerate(vectors)
        ]
        usage = {"prompt_tokens": 1, "total_tokens": 1}
        return self.send(200, {"object": "list", "data": data[::-1], "model": "small", "usage": usage})

    def refuse(self, code, message):
        self.send(code, {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}})

    def send(self, code, reply):
        self.reply(code, {"Content-Type": "application/json"}, json.dumps(reply).encode())


@contextmanager
def embedding_server():
    with serving(Handler) as server:
        vars(server).update(model=MODEL, requests=[], failures=[], is_down=False, sends_lists=False, refusal=400)
        vars(server).update(most_texts=2048, longest=10**6, answers=threading.Event())
        server.answers.set()
        try:
            yield server
        finally:
            server.is_down = True
            server.answers.set()
