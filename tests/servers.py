"""Real servers that the tests start on loopback, and where to find their programs."""

import glob
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support import wait_until

PASSWORD = "pg-s3cret-9f27c1"
S3_KEYS = {"access_key": "TESTACCESS1234", "secret_key": "s3-secret-77ab01cd"}
PYTHON_DOCS = Path("/usr/share/doc/python3/html")


def program(name, origin, *folders):
    if found := shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"]])):
        return found
    pytest.skip(f"Needs {name} on PATH, from {origin}")


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def postgres():
    """Yields a URL. PostgreSQL refuses to run as root."""
    psycopg = pytest.importorskip("psycopg")
    folder = Path(program("initdb", "Debian's postgresql", *glob.glob("/usr/lib/postgresql/*/bin"))).parent
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "password").write_text(PASSWORD, "utf-8")
        if user:
            shutil.chown(scratch, user)
        options = {"user": user, "cwd": scratch, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        flags = ["-U", "tester", "-A", "password", "--pwfile=password", "--no-sync", "-E", "UTF8", "--no-locale"]
        subprocess.run([folder / "initdb", "-D", "data", *flags], check=True, **options)
        (port,) = free_ports(1)
        url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}/postgres"

        def answers():
            with suppress(psycopg.OperationalError), psycopg.connect(url):
                return True

        command = [folder / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        with subprocess.Popen(command, **options) as server:
            try:
                wait_until(answers)
                yield url
            finally:
                server.send_signal(2)


@contextmanager
def seaweed(folder):
    """Yields a botocore client."""
    session = pytest.importorskip("botocore.session")
    weed = program("weed", "conda-forge's seaweedfs")
    keys = {"accessKey": S3_KEYS["access_key"], "secretKey": S3_KEYS["secret_key"]}
    identity = {"name": "tester", "credentials": [keys], "actions": ["Admin", "Read", "List", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [weed, "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.config=s3.json"]
    command += ["-s3.port.iceberg=0", "-volume.max=100", "-master.volumeSizeLimitMB=16", "-master.peers=none"]
    command += ["-master.telemetry=false", *(f"-{name}={port}" for name, port in ports.items())]
    client = session.Session().create_client(
        "s3",
        "us-east-1",
        endpoint_url=f"http://127.0.0.1:{ports['s3.port']}",
        aws_access_key_id=S3_KEYS["access_key"],
        aws_secret_access_key=S3_KEYS["secret_key"],
    )

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
            return True

    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(listens)
            client.create_bucket(Bucket="team")
            yield client
        finally:
            server.kill()


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *ignored):
        pass

    def reply(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serving(handler):
    """`requests` holds each path with its headers, and `statuses` each path with the reply's status."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.host = f"127.0.0.1:{server.server_port}"
        server.url, server.requests, server.statuses = f"http://{server.host}", [], []
        server.released = threading.Event()
        server.handle_error = lambda *ignored: None  # A client may hang up.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()


@contextmanager
def website(folder):
    """Python's own file server. `overrides` gives a path, or `*`, another reply, or `stall`."""

    class Handler(Quiet):
        def do_GET(self):
            server.requests.append((self.path, self.headers))
            override = server.overrides.get(self.path) or server.overrides.get("*")
            if override == "stall":
                server.released.wait()
            if override and override != "stall":
                self.reply(*override)
            else:
                super().do_GET()

        def log_request(self, code="-", size="-"):
            server.statuses.append((self.path, int(code)))

    with serving(partial(Handler, directory=folder)) as server:
        server.overrides = {}
        yield server
