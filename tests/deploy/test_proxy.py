"""Whom the proxy lets through. Behind it stands a server that only notes what it is sent."""

import shutil
import socket
import ssl
import tempfile
import threading
from contextlib import ExitStack
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from federation import change_toml

from flclassificationdata.errors import InputError, RunError
from flsuite.cli.parser import main
from flsuite.deploy import keys, proxy
from flsuite.flower.engines import supernode
from flsuite.flower.engines.connections import site_tls
from flsuite.system.processes import children


class Behind(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.sizes.append(len(self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


class Server:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.deploy("init", "--sites", "north,south", "--host", "127.0.0.1")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "server/server.crt", folder / "server/server.key")
        self.behind = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Behind))
        self.behind.socket = context.wrap_socket(self.behind.socket, server_side=True)
        self.behind.sizes = []
        threading.Thread(target=self.behind.serve_forever, args=[0.01]).start()
        stack.callback(self.behind.shutdown)

    def deploy(self, command, *arguments):
        assert main(["deploy", command, str(self.folder), *arguments]) == 0

    def start(self, client_certificates=True, interface="127.0.0.1"):
        port = children.free_port()
        home = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.address = f"127.0.0.1:{port}"
        place = home, self.folder / "server", f"{interface}:{port}", self.behind.server_port
        self.proxy = proxy.Proxy(*place, client_certificates=client_certificates)
        self.follow()
        command = [proxy.program(), *self.proxy.arguments]
        children.await_port(port, self.stack.enter_context(children.running(command)), "nginx")

    def follow(self):
        self.proxy.admit_only(map(keys.read_public, self.folder.glob("server/nodes/*.pub")))

    def client(self, bundle):
        bundle = self.folder / "sites" / bundle
        tls = site_tls(bundle / "ca.crt", keys.read_private(bundle / "node.key"))
        return self.stack.enter_context(httpx.Client(verify=tls, trust_env=False))

    def upload(self, client):
        url = f"https://{self.address}/v1/fleet/push-object"
        return client.post(url, content=bytes(10_000)).status_code

    def serve(self, site):
        bundle = self.folder / "sites" / site
        key = keys.read_private(bundle / "node.key")
        supernode.serve(self.address, bundle / "ca.crt", key, {}, bundle / "state")


@pytest.fixture
def server(tmp_path, nginx):
    with ExitStack() as stack:
        yield Server(tmp_path / "federation", stack)


def test_no_upload_passes_without_a_certificate_of_this_federation(server, tmp_path):
    assert "client_certificates = true" in (server.folder / "server/server.toml").read_text()
    assert main(["deploy", "init", str(tmp_path / "other"), "--sites", "north"]) == 0
    stranger = shutil.copytree(tmp_path / "other/sites/north", server.folder / "sites/stranger")
    shutil.copy(server.folder / "server/ca.crt", stranger)
    (server.folder / "sites/south/node.crt").unlink()
    server.start()
    assert [server.upload(server.client(site)) for site in ("south", "stranger")] == [403, 403]
    with pytest.raises(RunError, match=r"has no node\.crt"):
        server.serve("south")
    with pytest.raises(RunError, match=r"node\.crt is not valid there"):
        server.serve("stranger")
    assert server.behind.sizes == []
    assert server.upload(server.client("north")) == 200
    assert server.behind.sizes == [10_000]


def test_a_barred_certificate_stays_barred_and_an_added_one_passes(server):
    server.start()
    before = server.client("north")
    assert server.upload(before) == 200
    server.deploy("bar", "north")
    server.follow()
    assert server.upload(before) == 403
    with pytest.raises(RunError, match="its key is not registered"):
        server.serve("north")
    for site in ("north", "west"):
        server.deploy("add", site)
    server.follow()
    assert [server.upload(server.client(site)) for site in ("north", "west")] == [200, 200]
    assert server.upload(before) == 403


@pytest.mark.slow
def test_an_expired_certificate_is_named_and_renewed_also_for_a_site_that_is_away(
    server, monkeypatch, tmp_path
):
    with monkeypatch.context() as patch:
        patch.setattr(keys, "_VALID", timedelta(hours=-1))
        server.deploy("add", "west")
    server.start()
    with pytest.raises(RunError, match=r"has expired.*deploy renew"):
        server.serve("west")
    before = server.client("north")
    away = shutil.move(server.folder / "sites/west", tmp_path / "away")
    server.deploy("renew")
    shutil.copytree(server.folder / "renewed/west", away, dirs_exist_ok=True)
    server.start()
    clients = before, server.client("north"), server.client(away)
    assert list(map(server.upload, clients)) == [200, 200, 200]


@pytest.mark.slow
def test_a_federation_without_certificates_works_and_can_take_them_up(server):
    for path in server.folder.glob("sites/*/node.crt"):
        path.unlink()
    change_toml(server.folder / "server/server.toml", lambda own: own.pop("client_certificates"))
    server.start(client_certificates=False)
    assert server.upload(server.client("north")) == 200
    server.deploy("renew")
    server.start()
    assert server.upload(server.client("north")) == 200


def test_adding_names_the_key_that_it_lacks_and_changes_nothing(server, capsys):
    (server.folder / "ca.key").unlink()
    before = sorted(server.folder.rglob("*"))
    assert main(["deploy", "add", str(server.folder), "west"]) == 2
    assert "ca.key" in capsys.readouterr().err
    assert sorted(server.folder.rglob("*")) == before


def test_a_site_names_a_certificate_that_is_damaged_or_anothers(server):
    own = server.folder / "sites/north/node.crt"
    shutil.copy(server.folder / "sites/south/node.crt", own)
    with pytest.raises(RunError, match="for another key"):
        server.client("north")
    own.write_text("nonsense")
    with pytest.raises(InputError, match=r"cannot read the certificate .*node\.crt"):
        server.client("north")


def test_nginx_is_given_only_the_options_that_every_version_has(server):
    server.start()
    assert server.proxy.arguments[::2] == ["-p", "-c"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("interface", "reached"), [("[::]", [True, True]), ("0.0.0.0", [True, False])]
)
def test_all_interfaces_of_ipv6_are_those_of_ipv4_too(server, interface, reached):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    server.start(interface=interface)
    assert server.upload(server.client("north")) == 200
    port = int(server.address.rpartition(":")[2])
    with socket.socket() as four, socket.socket(socket.AF_INET6) as six:
        errors = four.connect_ex(("127.0.0.1", port)), six.connect_ex(("::1", port))
    assert [not error for error in errors] == reached
