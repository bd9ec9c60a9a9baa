"""Adding, barring and renewing, in today's folders and in those of release 0.1.0."""

import shutil
import tomllib

import pytest
import yaml
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store
from promises.real_federation import SECRETS
from promises.stored import restore

from flsuite.cli.parser import main
from flsuite.deploy import keys


def deploy(*arguments):
    return main(["deploy", *map(str, arguments)])


@pytest.fixture(params=["today", "release"])
def folder(request, tmp_path):
    fresh = tmp_path / "fresh"
    assert deploy("init", fresh, "--sites", "office,clinic", "--host", "fl.example.org") == 0
    if request.param == "today":
        return fresh
    stored = restore("deployment", tmp_path)
    for path in [path for pattern in SECRETS for path in fresh.rglob(pattern)]:
        (target := stored / path.relative_to(fresh)).parent.mkdir(exist_ok=True)
        shutil.copy(path, target)
        if path.suffix == ".pub":  # that release wrote no comment
            target.write_text(" ".join(path.read_text().split()[:2]) + "\n")
    return stored


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def changed(before):
    return {path.name for path, content in before.items() if path.read_bytes() != content}


def sites_of(folder):
    return tomllib.loads((folder / "server" / "study.toml").read_text())["data"]["sites"]


@pytest.mark.parametrize(("name", "short"), [("ward", "ward"), ('St "Mary" Zürich', "site-3")])
def test_a_further_site_gets_a_bundle_and_no_other_key_changes(folder, name, short):
    before = files_of(folder)
    assert deploy("add", folder, name) == 0
    assert changed(before) <= {"study.toml", "study-table.toml", "docker-compose.yml"}
    bundle = folder / "sites" / short
    own = tomllib.loads((bundle / "site.toml").read_text())
    assert (own["superlink"], own["node"]["site"]) == ("fl.example.org:8443", name)
    public = keys.read_public(folder / "server" / "nodes" / f"{short}.pub")
    assert keys.read_private(bundle / "node.key").public_key() == public
    assert sites_of(folder) == ["office", "clinic", name]
    assert short in yaml.safe_load((folder / "docker-compose.yml").read_text())["services"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["add", "Clinic"], "clinic is a site already"),
        (["add", "a,b"], "one name"),
        (["add", " "], "one name"),
        (["add", "pooled"], "central training"),
        (["bar", "nobody"], "The sites are clinic"),
        (["renew", "--host", "x;y"], "host name"),
    ],
)
def test_a_slip_changes_nothing(folder, capsys, arguments, message):
    before = files_of(folder)
    assert deploy(arguments[0], folder, *arguments[1:]) == 2
    assert message in capsys.readouterr().err
    assert files_of(folder) == before


def test_a_barred_site_returns_with_a_new_key_and_its_old_ledger(folder, capsys):
    before = files_of(folder / "sites" / "office")
    assert deploy("bar", folder, "office") == 0
    assert [path.stem for path in folder.glob("server/nodes/*")] == ["clinic"]
    assert sites_of(folder) == ["clinic"]
    assert deploy("add", folder, "office") == 0
    assert changed(before) - {"node.crt"} == {"node.key"}
    assert "must keep the rest" in capsys.readouterr().out


def test_a_sites_old_copy_of_the_authority_vouches_for_the_renewed_server(folder):
    def certificate(path):
        return x509.load_pem_x509_certificate((folder / path).read_bytes())

    old, before = certificate("sites/office/ca.crt"), files_of(folder)
    assert deploy("renew", folder, "--host", "new.example.org") == 0
    assert changed(before) - {"node.crt"} == {"ca.crt", "server.crt"}
    for authority in (old, certificate("sites/office/ca.crt")):
        for host in ("fl.example.org", "new.example.org"):
            policy = PolicyBuilder().store(Store([authority]))
            verifier = policy.build_server_verifier(x509.DNSName(host))
            assert verifier.verify(certificate("server/server.crt"), [])[-1] == authority


def test_renewing_names_the_key_that_it_lacks(folder, capsys):
    (folder / "ca.key").unlink()
    assert deploy("renew", folder) == 2
    assert "ca.key" in capsys.readouterr().err


def test_the_budget_of_a_stored_ledger_is_read_and_stays_as_it_is(tmp_path, capsys):
    bundle = restore("deployment", tmp_path) / "sites" / "clinic"
    before = files_of(bundle)
    assert deploy("budget", bundle) == 0
    said = capsys.readouterr().out
    assert "has spent epsilon 5 " in said
    assert "has epsilon 3 " in said
    assert files_of(bundle) == before
