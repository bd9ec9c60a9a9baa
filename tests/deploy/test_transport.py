"""The server's Grid and a site's connection, with a real SuperLink between them."""

import os
import re
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from flwr.app import ConfigRecord, Message, RecordDict
from flwr.common.serde import run_from_proto
from flwr.superlink.grid import HttpGrid

from flsuite.deploy import bundles, keys, serving
from flsuite.flower import chunks, internals
from flsuite.flower.engines import clocks, fleet, superlink
from flsuite.flower.engines.connections import unproxied_on_loopback
from flsuite.flower.exchange import GridExchange
from flsuite.protocol.messages import Replies
from flsuite.resolve import parse, resolve
from flsuite.store.identity import package_folder
from flsuite.system.processes import children


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    """All of this module runs with proxies set, on a port that leads nowhere."""
    folder, port = tmp_path_factory.mktemp("link"), children.free_port()
    bundles.write(folder, ["north"], "127.0.0.1", port)
    with pytest.MonkeyPatch.context() as patch, socket.socket() as nowhere:
        nowhere.bind(("127.0.0.1", 0))
        for name in ("no_proxy", "NO_PROXY"):
            patch.delenv(name, raising=False)
        patch.setenv("https_proxy", f"http://127.0.0.1:{nowhere.getsockname()[1]}")
        patch.setenv("all_proxy", f"socks5://127.0.0.1:{nowhere.getsockname()[1]}")
        with serving.superlink(folder / "server", port):
            yield serving.link_to(folder / "server", port), folder / "sites" / "north"


@pytest.fixture
def both(link, tmp_path):
    settings, bundle = link
    token = superlink._start(settings, package_folder("fl_naivebayes"), {})
    key = keys.read_private(bundle / "node.key")
    with (
        superlink._task(settings, token) as (grid, task),
        fleet.connect(settings.address, bundle / "ca.crt", key, tmp_path / "id") as site,
        ThreadPoolExecutor(1) as thread,
    ):
        grid.set_run(run_from_proto(task.run))
        internals.identify(grid.run.run_id, internals.SERVER_NODE_ID, task.task_id)
        yield SimpleNamespace(grid=grid, site=site, thread=thread, token=token, link=settings)


@pytest.fixture
def requests(monkeypatch):
    """The path and the size of each."""
    seen, send = [], httpx.Client.send

    def noted(client, request, **options):
        seen.append((request.url.path, len(request.content)))
        return send(client, request, **options)

    monkeypatch.setattr(httpx.Client, "send", noted)
    return seen


def holding(data):
    return RecordDict({"record": ConfigRecord({"data": data})})


def question(both, data=b"?"):
    return Message(holding(data), both.site.node.node_id, "query")


def answer_one(site, answer=lambda data: data + b"!"):
    while not (asked := site.receive(5)):
        pass
    site.send(
        chunks.wrapped(Message(holding(answer(asked.content["record"]["data"])), reply_to=asked))
    )


def round_trip(both, data):
    answered = both.thread.submit(answer_one, both.site)
    (reply,) = both.grid.send_and_receive([question(both, data)], timeout=60)
    answered.result()
    return reply.content["record"]["data"]


@pytest.mark.slow
def test_after_first_contact_only_large_messages_need_requests_for_objects(both, requests):
    assert round_trip(both, b"first") == b"first!"
    for size, by_objects in [(10, False), (2**20, True), (10, False)]:
        requests.clear()
        assert round_trip(both, b"x" * size) == b"x" * size + b"!"
        assert any("object" in path for path, _ in requests) == by_objects


@pytest.mark.slow
def test_a_site_answers_flowers_own_grid_in_flowers_own_way(both):
    with closing(
        HttpGrid(both.link.address, False, superlink._ca(both.link), token=both.token)
    ) as grid:
        grid.set_run(both.grid.run)
        with unproxied_on_loopback(both.link.address):
            ids = grid.push_messages([question(both)])
        answer_one(both.site)
        (reply,) = grid.pull_messages(ids)
    assert reply.content["record"]["data"] == b"?!"


@pytest.mark.slow
def test_one_poll_waits_for_the_message(both, requests):
    poll = both.thread.submit(both.site.receive, 9)
    time.sleep(0.3)
    both.grid.push_messages([question(both)])
    assert poll.result().content["record"]["data"] == b"?"
    assert [path for path, _ in requests].count("/v1/fleet/pull-messages") == 1


@pytest.mark.slow
def test_a_poll_whose_site_has_gone_takes_no_message_with_it(both, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(both.site.client._client, "timeout", httpx.Timeout(60, read=0.3))
        with pytest.raises(httpx.ReadTimeout):
            both.site.receive(9)
    time.sleep(0.3)
    both.grid.push_messages([question(both)])
    assert both.site.receive(9).content["record"]["data"] == b"?"


def test_a_poll_without_a_key_is_refused_and_not_held(both):
    trust = ssl.create_default_context(cafile=both.link.ca)
    headers = {"content-type": "application/protobuf", "prefer": "wait=9"}
    url = f"https://{both.link.address}/v1/fleet/pull-messages"
    reply = httpx.post(url, headers=headers, verify=trust, trust_env=False, timeout=8)
    assert reply.status_code == 401


@pytest.mark.slow
def test_a_reply_that_is_half_uploaded_holds_up_neither_the_deadline_nor_the_next(
    both, monkeypatch
):
    """Flower's own Grid would wait here until the SuperLink gave the upload up."""
    push_objects = fleet.push_objects

    def only_one(objects, push, object_ids_to_push):
        push_objects(objects, push, object_ids_to_push={next(iter(objects))})

    with monkeypatch.context() as patch:
        patch.setattr(fleet, "push_objects", only_one)
        answered = both.thread.submit(answer_one, both.site, lambda _: bytes(2**20))
        assert both.grid.send_and_receive([question(both)], timeout=2) == []
        answered.result()
    assert round_trip(both, b"next") == b"next!"


@pytest.mark.slow
def test_a_large_answer_goes_up_in_pieces(both, requests):
    large = np.random.default_rng(0).bytes(2**22) + bytes(2**24)  # some pieces are alike
    settings = resolve(parse({"data.name": "digits", "model.name": "naive-bayes"}))
    both.thread.submit(answer_one, both.site, lambda _: large)
    replies = GridExchange(both.grid, settings).send(
        {"north": question(both)}, outcome := Replies()
    )
    assert replies["north"].content["record"]["data"] == large
    assert outcome.traffic["north"].sent == pytest.approx(len(large), abs=1000)
    assert max(size for _, size in requests) < 6 * 2**20


def test_pieces_that_make_no_message_are_one_sites_failure(both, monkeypatch):
    monkeypatch.setattr(internals, "to_bytes", lambda _: b"\xff" * 20)
    monkeypatch.setattr(chunks, "_LARGE_BYTES", 10)
    settings = resolve(parse({"data.name": "digits", "model.name": "naive-bayes"}))
    both.thread.submit(answer_one, both.site)
    assert not GridExchange(both.grid, settings).send(
        {"north": question(both)}, outcome := Replies()
    )
    assert outcome.failures == {"north": "sent a reply that cannot be read"}


@pytest.mark.parametrize(
    ("address", "direct"),
    [("localhost:8000", True), ("[::1]:8443", True), ("fl.example.org:8443", False)],
)
def test_only_loopback_goes_round_the_proxy(address, direct, monkeypatch):
    monkeypatch.setenv("no_proxy", "intranet")
    with unproxied_on_loopback(address):
        assert (os.environ["no_proxy"] == "*") == direct
    assert os.environ["no_proxy"] == "intranet"


@pytest.mark.parametrize(("ahead", "side"), [(90, "ahead of"), (-600, "behind")])
def test_a_wrong_clock_is_named_until_it_is_set(link, tmp_path, monkeypatch, ahead, side):
    settings, bundle = link
    place = settings.address, bundle / "ca.crt", keys.read_private(bundle / "node.key")
    with monkeypatch.context() as patch:
        clock = "flwr.supernode.node_auth_http_interceptor.now"
        patch.setattr(clock, lambda: datetime.now(UTC) + timedelta(seconds=ahead))
        with pytest.raises(httpx.HTTPError) as error, fleet.connect(*place, tmp_path / "id"):
            pass
    seconds = re.match(rf"this site's clock is (\d+) seconds {side}", str(error.value))[1]
    assert int(seconds) == pytest.approx(abs(ahead), abs=30)
    with fleet.connect(*place, tmp_path / "id") as site:
        assert site.receive() is None


def test_a_clock_is_not_blamed_for_another_401(both):
    both.site.node.node_id += 1
    with pytest.raises(httpx.HTTPStatusError, match="401") as error:
        both.site.receive()
    both.site.node.node_id -= 1
    assert "clock" not in str(error.value)


def test_a_clocks_figure_changes_only_with_the_clock():
    check, noon = clocks.ClockCheck(), datetime(2026, 1, 1, 12, tzinfo=UTC)
    date = "Thu, 01 Jan 2026 12:00:00 GMT"
    lines = [check._fault(noon + timedelta(seconds=s), date) for s in (60, 61, 59, 20)]
    assert [re.search(r"\d+", line)[0] for line in lines] == ["60", "60", "60", "20"]
    assert "clock" in check._fault(noon, "")


@pytest.mark.slow
@pytest.mark.parametrize("timeout", [48 * 3600, None])
def test_a_question_and_its_reply_outlive_twelve_hours(both, timeout):
    both.thread.submit(answer_one, both.site)
    asked = question(both)
    asked.metadata.created_at -= 13 * 3600  # as if the site had been at it for so long
    (reply,) = both.grid.send_and_receive([asked], timeout=timeout)
    assert reply.content["record"]["data"] == b"?!"
    about = reply.metadata
    assert about.created_at + about.ttl > asked.metadata.created_at + (timeout or 1e9)
