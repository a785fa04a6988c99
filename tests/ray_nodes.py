"""A Ray cluster of two nodes on loopback. Each has a home and a cache of its own, and may download nothing."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from servers import Quiet, free_ports, serving
from support import wait_until, write_files

# Otherwise Ray takes the machine's outward address in place of loopback.
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


class Node:
    def __init__(self, home, flags, env):
        # Without this file a head asks the cloud's metadata service where it runs, even with usage reports off.
        self.home = write_files(home, {"ray_bootstrap_config.yaml": "max_workers: 1\n"})
        own = {"HOME": home, "WHYRANK_CACHE": home / "cache", "HF_HOME": home / "hub", "HF_HUB_OFFLINE": 1}
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--node-ip-address=127.0.0.1"]
        command += ["--num-cpus=1", "--num-gpus=0", "--object-store-memory=500000000", "--disable-usage-stats", *flags]
        env = os.environ | ON_LOOPBACK | env | {name: str(value) for name, value in own.items()}
        with (log := home / "log").open("w") as output:
            self.process = psutil.Popen(
                command, env=env | {"PYTHONUNBUFFERED": "1"}, cwd=home, stdout=output, stderr=subprocess.STDOUT
            )
        self._log = log

    def await_start(self):
        wait_until(lambda: "runtime started" in self._log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self._log.read_text()

    def workers(self, title):
        found = []
        for child in self.process.children(recursive=True):
            with suppress(psutil.Error):
                found += [child] if title in " ".join(child.cmdline()) else []
        return found

    def kill(self):
        if self.process.poll() is None:
            for process in [self.process, *self.process.children(recursive=True)]:
                with suppress(psutil.Error):
                    process.kill()
            self.process.wait()


@contextmanager
def two_nodes():
    """Yields the address and the nodes, the head first."""
    # Not pytest's folder, which is too deep for the name of a socket.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, ExitStack() as stack:
        root, (port,) = Path(scratch), free_ports(1)
        # A head also reports that its reports are off.
        env = {"RAY_USAGE_STATS_REPORT_URL": stack.enter_context(serving(Quiet)).url}
        env |= {"RAY_health_check_period_ms": "500", "RAY_health_check_failure_threshold": "3"}
        head = ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={root}/ray"]
        nodes = []
        for name, flags in (("head", head), ("other", [f"--address=127.0.0.1:{port}"])):
            nodes.append(Node(root / name, flags, env))
            stack.callback(nodes[-1].kill)
            nodes[-1].await_start()
        yield f"127.0.0.1:{port}", nodes
