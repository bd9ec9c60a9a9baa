"""Usage, inside `flsuite offline`: two_ray_nodes.py STUDY OUT

Starts a Ray cluster of two nodes with one core each, runs the study on it, and prints how many
of the nodes were seen serving a site.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil

from flsuite.flower.engines.offline import is_confined
from flsuite.system.processes.children import free_port


def serving_nodes():
    """Ray names a worker's process after what it runs. Its parent is its node."""
    for process in psutil.Process().parent().children(recursive=True):
        with suppress(psutil.Error):
            if process.cmdline()[:1] == ["ray::ClientAppActor.run"]:
                yield process.ppid()


def main(study, out):
    assert is_confined()
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as logs:
        start = ["ray", "start", "--num-cpus=1", "--object-store-memory=100000000"]
        head = ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={logs}"]
        for role in (head, [f"--address=127.0.0.1:{port}"]):
            subprocess.run([*start, *role], check=True, stdout=sys.stderr)
        keys = ["--set", "engine=simulation", "--set", f"ray.address=127.0.0.1:{port}"]
        seen = set()
        with subprocess.Popen(["flsuite", "run", study, "--out", out, *keys]) as run:
            while run.poll() is None:
                seen.update(serving_nodes())
                time.sleep(0.2)
    print(f"{len(seen)} nodes served")
    return run.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
