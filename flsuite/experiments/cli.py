"""The command line. Each command imports what it needs, so that `--help` is instant."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flclassificationdata.errors import InputError, RunError
from flsuite import __version__


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit 0: all runs are complete. 1: a run failed. 2: bad input."""
    options = vars(_parser().parse_args(arguments))
    name = options.pop("handler")
    try:
        if name == "offline":
            from flsuite.experiments.offline import run_offline

            return run_offline([options["program"], *options["arguments"]])
        if name in ("init", "server", "site"):
            from flsuite.deploy import commands as deploy

            return int(getattr(deploy, name)(**options))
        from flsuite.experiments import commands

        status: int = getattr(commands, name)(**options)
        sys.stdout.flush()
    except InputError as error:
        print(f"flsuite: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(
            "flsuite: interrupted; give the same command again to go on from here", file=sys.stderr
        )
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (OSError, RunError) as error:
        print(f"flsuite: {error}", file=sys.stderr)
        return 1
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="flsuite",
        description="See what federation gains and costs beside central and local training.",
    )
    parser.add_argument("--version", action="version", version=f"flsuite {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, job: str, group: Any = None) -> argparse.ArgumentParser:
        command = (group or commands).add_parser(name, help=job, description=job)
        command.set_defaults(handler=name)
        return command

    def add_group(name: str, job: str) -> Any:
        return commands.add_parser(name, help=job).add_subparsers(required=True, metavar="COMMAND")

    demo = add("demo", "run a small study on data that scikit-learn ships")
    run = add("run", "run what is missing of a study, then write its report")
    run.add_argument("study", type=Path, metavar="STUDY.toml")
    run.add_argument(
        "--set",
        dest="overrides",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a key in every arm, or as PATTERN:KEY in the arms whose names match",
    )
    run.add_argument("--dry-run", action="store_true", help="check the study and list its runs")
    run.add_argument(
        "--quick",
        action="store_true",
        help="a short trial: one seed and two rounds, where the model allows",
    )

    compare = add("compare", "local, central, federated and private training on your own data")
    compare.add_argument("path", type=Path, metavar="PATH", help="a table, or a folder of mail")
    compare.add_argument(
        "--model",
        metavar="M",
        help="logistic (the default for mail), forest (for a table), naive-bayes, or for mail lstm",
    )
    compare.add_argument("--label", metavar="COL", help="a table's column of labels")
    compare.add_argument(
        "--site", metavar="COL", help="a table's column that names each row's site"
    )
    compare.add_argument(
        "--epsilon", type=float, default=1.0, metavar="E", help="the private arm's budget (1)"
    )
    for command in (demo, run, compare):
        command.add_argument(
            "--out", type=Path, metavar="DIR", help="results folder (default: flsuite-results/NAME)"
        )
        command.add_argument("--cores", type=int, metavar="N", help="cores to use (default: all)")

    report = add("report", "rebuild report.html and summary.csv from the stored runs")
    report.add_argument("folder", type=Path, metavar="DIR")

    predict = add("predict", "classify mail, table rows or images, as CSV on standard output")
    predict.add_argument("model", type=Path, metavar="MODEL", help="a model file or run folder")
    predict.add_argument(
        "inputs",
        type=Path,
        nargs="*",
        metavar="INPUT",
        help="files or folders; for a vertical model, a table from each party",
    )

    data = add_group("data", "fetch or inspect data")
    fetch = add("fetch", "download a data set from its publisher, and verify it", data)
    fetch.add_argument("name", metavar="NAME", help="enron, enron-raw, mnist, maternal or credit")
    show = add("show", "print what the suite reads from mail or a table, as JSON Lines", data)
    show.add_argument("path", type=Path, metavar="PATH")

    deploy = add_group("deploy", "set up and run a real federation")
    init = add(
        "init", "write certificates, keys, a bundle for each site and a Compose file", deploy
    )
    init.add_argument("folder", type=Path, metavar="DIR")
    init.add_argument("--sites", required=True, metavar="A,B,C", help="the sites' names")
    init.add_argument("--host", default="localhost", help="the server, as the sites know it")
    init.add_argument("--port", type=int, default=8443, help="the port that sites reach (8443)")
    server = add("server", "run the SuperLink behind its proxy", deploy)
    site = add("site", "run a site's SuperNode", deploy)
    for command in (server, site):
        command.add_argument("bundle", type=Path, metavar="BUNDLE", help="from `deploy init`")
    site.add_argument("--data", type=Path, metavar="PATH", help="in place of site.toml's path")
    site.add_argument("--superlink", metavar="HOST:PORT", help="in place of site.toml's")
    site.add_argument(
        "--own-network", action="store_true", help="report all of this host's traffic as the site's"
    )

    offline = add("offline", "run a command with loopback only, then end what it left running")
    offline.add_argument("program", metavar="COMMAND")
    offline.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARGUMENT")
    return parser
