"""A Ray cluster of two nodes on loopback. Each has a home and a cache of its own, and may download nothing."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from servers import Quiet, serving
from support import write_files

# Without the first, Ray takes the machine's outward address in place of loopback.
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
ON_LOOPBACK["RAY_AUTH_TOKEN"] = secrets.token_hex()
START = """
import json, os, sys
from ray.cluster_utils import Cluster
cluster, raylets = Cluster(), []
for home in sys.argv[1:]:
    os.environ.update(HOME=home, WHYRANK_CACHE=f"{home}/cache", HF_HOME=f"{home}/hub", HF_HUB_OFFLINE="1")
    own = {} if raylets else {"include_dashboard": False}
    node = cluster.add_node(num_cpus=1, num_gpus=0, object_store_memory=400_000_000, node_ip_address="127.0.0.1", **own)
    raylets.append(node.all_processes["raylet"][0].process.pid)
print(json.dumps([cluster.address, raylets]), flush=True)
sys.stdin.read()
"""


class Node:
    def __init__(self, home, raylet):
        self.home, self.raylet = home, psutil.Process(raylet)

    def workers(self, title):
        found = []
        for child in self.raylet.children(recursive=True):
            with suppress(psutil.Error):
                found += [child] if title in " ".join(child.cmdline()) else []
        return found


def kill_with_children(process):
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            each.kill()


@contextmanager
def two_nodes():
    """Yields the address and the nodes, the head first."""
    # Not pytest's folder, which is too deep for the name of a socket.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, serving(Quiet) as sink:
        # Even with usage reports off, a head reports that they are, and without this file it asks the cloud's metadata
        # service where it runs.
        homes = [write_files(Path(scratch, name), {"ray_bootstrap_config.yaml": "max_workers: 1\n"}) for name in "ab"]
        env = os.environ | ON_LOOPBACK | {"RAY_USAGE_STATS_REPORT_URL": sink.url, "RAY_TMPDIR": scratch}
        env |= {"RAY_health_check_period_ms": "1000", "RAY_health_check_failure_threshold": "3"}
        command = [sys.executable, "-c", START, *homes]
        with psutil.Popen(command, env=env, cwd=scratch, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as starter:
            try:
                address, raylets = json.loads(next(line for line in starter.stdout if line.startswith(b'["')))
                yield address, list(map(Node, homes, raylets, strict=True))
            finally:
                kill_with_children(starter)
