"""The ServerApp of a rehearsal, inside the server's container. Its one argument is the job."""

import json
import sys
from pathlib import Path

from flsuite.deploy import bundles, serving
from flsuite.flower.engines.superlink import run_on
from flsuite.store.records import run_folder
from flsuite.system import user_code
from flsuite.system.processes import children


def main() -> None:
    job, bundle = json.loads(sys.argv[1]), Path("/server")
    # Only this run's folder is mounted.
    folder = run_folder(Path(job["config"]["out"]), job["run"])
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.symlink_to(bundle / "results")
    for path in bundle.glob("code/*/*.py"):
        user_code.hold(path)
    children.await_port(bundles.PORT, None, "the server")
    own = {"path": str(bundle / "shard"), "run": job["run"]}
    run_on(serving.link_to(bundle, bundles.LINK_PORT), job["package"], job["config"], own)


if __name__ == "__main__":
    main()
