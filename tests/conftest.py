import os
import shutil
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from platformdirs import user_cache_path

import servers
import worlds
from fake_github import fake_github
from support import MODEL, config_file, write_files
from team import team_of
from whyrank.engine import Engine
from whyrank.models import loading
from whyrank.models.openvino_runtime import OpenVinoRuntime
from whyrank.models.spec import ModelSpec, prepared_folder
from whyrank.models.torch_runtime import configure_libraries

os.environ["NUMBA_DISABLE_JIT"] = "1"  # Compiling ranx takes a minute, for the same results.
configure_libraries()  # Some tests import them before whyrank does.

HANDBOOK = {
    "billing/refunds.md": (
        "# Refunds\n\nCustomers get their money back within fourteen days of a purchase.\n\n"
        "## Partial refunds\n\nWhen only some items are returned, we repay their share of order #A1932.\n"
    ),
    "billing/invoices.md": "# Invoices\n\nAn invoice is sent by email on the first day of each month.\n",
    "ops/deploy.md": "# Deploying\n\nReleases go out on Tuesdays. Roll back with the previous container image.\n",
    "ops/prefs.py": "def load_user_prefs(path):\n    return json.loads(path.read_text())\n",
    "kitchen.txt": "Simmer the tomatoes with garlic and basil for twenty minutes, then stir in the pasta.\n",
}


@pytest.fixture(scope="session", autouse=True)
def own_home(tmp_path_factory):
    """Tests never see the user's config or indexes. They do share the user's models, which are slow to get."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WHYRANK_CACHE", os.environ.get("WHYRANK_CACHE") or str(user_cache_path("whyrank", False)))
        patch.setenv("XDG_DATA_HOME", str(home / "data"))
        patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
        for name in ("WHYRANK_INDEX", "WHYRANK_CONFIG", "WHYRANK_MODEL", "WHYRANK_RERANKER", "PYTHONUNBUFFERED"):
            patch.delenv(name, raising=False)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Hundreds of child processes import the same code.
        with Engine(home / "index", model=MODEL) as engine:
            engine.load_model()
        patch.setattr(loading, "OpenVinoRuntime", loaded_once(prepared_folder(MODEL)))
        yield home


def loaded_once(usual):
    """The engines of this process share the usual model, since loading it is a third of a small test's work."""
    shared = OpenVinoRuntime(usual, ModelSpec.load(usual))
    return lambda folder, *more: shared if folder == usual else OpenVinoRuntime(folder, *more)


@pytest.fixture
def index(tmp_path):
    return tmp_path / "index"


@pytest.fixture
def open_engine(index):
    engines = []

    def open_(folder=index, model=MODEL, **options):
        engines.append(Engine(folder, model=model, **options))
        return engines[-1]

    yield open_
    for engine in engines:
        engine.close()


@pytest.fixture
def engine(open_engine):
    return open_engine()


@pytest.fixture
def handbook(tmp_path):
    return write_files(tmp_path / "handbook", HANDBOOK)


@pytest.fixture(scope="module")
def indexed_handbook(tmp_path_factory):
    """For tests that only read."""
    root = tmp_path_factory.mktemp("shared")
    with Engine(root / "index", model=MODEL) as engine:
        engine.ingest(write_files(root / "handbook", HANDBOOK))
        yield engine
    shutil.rmtree(root)


@pytest.fixture
def hub():
    """A fake model hub on loopback, which knows no model. With `stalls` set it never answers."""
    finished = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            if server.stalls:
                finished.wait()
                return
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_HEAD = do_GET

        def log_message(self, *ignored):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.stalls, server.url = [], False, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        finished.set()
        server.shutdown()


@pytest.fixture
def configured(open_engine, tmp_path):
    """Opens an engine on a config whose source is named `notes`. Keywords are the config's top-level keys."""

    def open_(settings=None, *, sources=None, **top):
        return open_engine(config=config_file(tmp_path, sources or ({"notes": settings} if settings else {}), **top))

    return open_


@pytest.fixture
def serve_team():
    with ExitStack() as stack:
        yield lambda engine, **options: stack.enter_context(team_of(engine, **options))


@pytest.fixture
def start_site():
    with ExitStack() as stack:
        yield lambda folder: stack.enter_context(servers.website(folder))


@pytest.fixture
def github():
    with fake_github() as repository:
        yield repository


@pytest.fixture(scope="session")
def postgres_url():
    with servers.postgres() as url:
        yield url


@pytest.fixture(scope="session")
def s3_client(tmp_path_factory):
    with servers.seaweed(tmp_path_factory.mktemp("seaweed")) as client:
        yield client


@pytest.fixture
def world(request, tmp_path):
    """A source of the type that the test is parametrised with."""
    given = request.getfixturevalue
    if request.param.startswith("git-"):
        servers.program("git", "any package manager")
    return {
        "folder": lambda: worlds.Folder(tmp_path),
        "export": lambda: worlds.Export(tmp_path),
        "git-local": lambda: worlds.Git(tmp_path),
        "git-remote": lambda: worlds.Git(tmp_path, is_remote=True),
        "web": lambda: worlds.Web(tmp_path, given("start_site")),
        "sqlite": lambda: worlds.Sqlite(tmp_path),
        "postgres": lambda: worlds.Postgres(tmp_path, given("postgres_url")),
        "s3": lambda: worlds.S3(given("s3_client")),
        "github": lambda: worlds.GitHub(given("github")),
        "airbyte": lambda: worlds.Airbyte(tmp_path),
    }[request.param]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where every program was installed, a skip means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("WHYRANK_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"WHYRANK_NO_SKIPS is set. {report.longrepr[2]}"
    return report


@pytest.fixture
def anyio_backend():
    return "asyncio"
