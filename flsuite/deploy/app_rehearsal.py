"""A user's Flower app on a SuperLink and SuperNodes of this machine.

As a program, it is one of those nodes. Its arguments are its bundle, the address, and its number.
"""

import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from flsuite.deploy import bundles, keys, serving
from flsuite.flower import hosting
from flsuite.flower.engines import supernode
from flsuite.system.processes import children


def in_processes(config: Mapping[str, str], nodes: int) -> None:
    from flsuite.flower.engines.superlink import run_on

    port, names = children.free_port(), [f"node-{number}" for number in range(nodes)]
    with tempfile.TemporaryDirectory(prefix="flsuite-") as stage, ExitStack() as stack:
        bundles.write(Path(stage), names, "127.0.0.1", port)
        stack.enter_context(serving.superlink(server := Path(stage, "server"), port))
        link, running = serving.link_to(server, port), []
        for number, name in enumerate(bundles.short_names(names)):
            arguments = [str(Path(stage, "sites", name)), str(link.address), str(number)]
            running.append(
                stack.enter_context(children.running([*children.PYTHON, __name__, *arguments]))
            )
        for process in running:
            stack.callback(process.terminate)  # all at once, not one after another
        run_on(link, hosting.PACKAGE, config, {})


def _serve(bundle: Path, address: str, number: int) -> None:
    children.exit_on_sigterm()
    key, config = (
        keys.read_private(bundle / "node.key"),
        {"site": bundle.name, "partition-id": number},
    )
    supernode.serve(
        address, bundle / "ca.crt", key, config.copy, bundle / "state", [hosting.PACKAGE]
    )


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
