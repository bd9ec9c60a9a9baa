"""Two changes to Flower's older server, in a process that hosts a user's app."""

from collections.abc import Callable
from typing import Any

from flwr.server import SimpleClientManager, server

from flsuite.flower.hosting.grid import too_few


def adapt(nodes: int, *, in_process: bool) -> None:
    """It would wait a day for missing nodes, and add results up in an order that no seed fixes."""
    wait_for = SimpleClientManager.wait_for

    def checked(manager: SimpleClientManager, num_clients: int, timeout: int = 86_400) -> bool:
        if num_clients > nodes:
            raise too_few(nodes)
        return wait_for(manager, num_clients, timeout)

    SimpleClientManager.wait_for = checked  # type: ignore[assignment,method-assign]
    server.fit_clients = _in_order(server.fit_clients, in_process)
    server.evaluate_clients = _in_order(server.evaluate_clients, in_process)


def _in_order(ask: Callable[..., Any], in_process: bool) -> Callable[..., Any]:
    def ordered(client_instructions: Any, max_workers: int | None, *rest: Any, **named: Any) -> Any:
        threads = 1 if in_process else max_workers  # more would only wait for each other
        results, failures = ask(client_instructions, threads, *rest, **named)
        return sorted(results, key=lambda result: int(result[0].cid)), failures

    return ordered
