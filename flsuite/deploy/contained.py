"""The ServerApp of a rehearsal, inside the server's container. Its one argument is the job."""

import json
import sys
from pathlib import Path

from flsuite import processes
from flsuite.deploy import bundles, serving
from flsuite.flower.superlink import run_on
from flsuite.records import run_folder


def main() -> None:
    job, bundle = json.loads(sys.argv[1]), Path("/server")
    # Only this run's folder is mounted.
    folder = run_folder(Path(job["config"]["out"]), job["run"])
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.symlink_to(bundle / "results")
    processes.await_port(bundles.PORT, None, "the server")
    own = {"path": str(bundle / "shard"), "run": job["run"]}
    run_on(serving.link_to(bundle, bundles.LINK_PORT), job["package"], job["config"], own)


if __name__ == "__main__":
    main()
