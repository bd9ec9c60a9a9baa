"""The command line. Each command imports what it needs, so that `--help` is instant."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from flclassificationdata.errors import ApprovalError, InputError, RunError
from flsuite import __version__
from flsuite.cli.output import leave_ascii_locale, print_any_text
from flsuite.system.shell import with_wildcards_expanded


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit 0: all is complete. 1: a run failed. 2: bad input. 3: a site has yet to approve."""
    if arguments is None:
        leave_ascii_locale()
        gc.set_threshold(100_000)  # imports and records make many objects, and few cycles
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # an idle thread spins 2**20 cycles
        atexit.register(gc.freeze)  # or the exit would walk all libraries several times
    print_any_text()
    options = _options(sys.argv[1:] if arguments is None else arguments)
    module, name = options.pop("handler")
    try:
        if name == "offline":
            from flsuite.flower.engines.offline import run_offline

            return run_offline([options["program"], *options["arguments"]])
        command = getattr(import_module(f"flsuite.cli.{module}"), name)
        if name != "filter":  # which must pass its mail on, whatever is wrong
            options = {key: with_wildcards_expanded(value) for key, value in options.items()}
        status: int = command(**options)
        sys.stdout.flush()
    except InputError as error:
        print(f"flsuite: {error}", file=sys.stderr)
        return 2
    except ApprovalError as error:
        print(f"flsuite: {error}", file=sys.stderr)
        return 3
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


def _options(arguments: Sequence[str]) -> dict[str, Any]:
    try:
        return vars(_parser().parse_args(arguments))
    except SystemExit as end:
        if end.code and "filter" in arguments[:1] and not sys.stdin.isatty():
            from flsuite.cli.mail import pass_on

            end.code = pass_on(sys.stdin.buffer.read())  # a slip in a recipe loses no mail
        raise


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="flsuite",
        description="See what federation gains and costs beside central and local training.",
    )
    parser.add_argument("--version", action="version", version=f"flsuite {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(
        name: str, job: str, group: Any = None, module: str = "commands"
    ) -> argparse.ArgumentParser:
        command = (group or commands).add_parser(name, help=job, description=job)
        command.set_defaults(handler=(module, name))
        return command

    def add_group(name: str, job: str) -> Any:
        return commands.add_parser(name, help=job).add_subparsers(required=True, metavar="COMMAND")

    demo = add("demo", "compare on four made-up hospitals, with no download")
    run = add("run", "run what is missing of a study, then write its report")
    run.add_argument("study", type=Path, metavar="STUDY.toml", help="the study file")
    run.add_argument("--dry-run", action="store_true", help="check the study and list its runs")
    run.add_argument(
        "--quick",
        action="store_true",
        help="a short trial: one seed and two rounds, where the model allows",
    )

    compare = add("compare", "local, central, federated and private training on your own data")
    compare.add_argument(
        "paths",
        type=Path,
        nargs="+",
        metavar="PATH",
        help="a table; a table for each site, or their folder; or a folder of mail",
    )
    compare.add_argument(
        "--model",
        metavar="M",
        help="logistic, forest, boosting, naive-bayes, for mail lstm, or for a number linear "
        "(default: chosen on validation rows)",
    )
    compare.add_argument(
        "--label", metavar="COL", help="a table's column to predict: classes, or a number"
    )
    compare.add_argument(
        "--site", metavar="COL", help="a table's column that names each row's site"
    )
    compare.add_argument("--epsilon", type=float, metavar="E", help="the private arm's budget (1)")
    for command in (demo, run, compare):
        command.add_argument(
            "--out", type=Path, metavar="DIR", help="results folder (default: flsuite-results/NAME)"
        )
        command.add_argument("--cores", type=int, metavar="N", help="cores to use (default: all)")

    report = add("report", "rebuild report.html and the CSV files from the stored runs")
    report.add_argument("folder", type=Path, metavar="DIR", help="a results folder")
    report.add_argument("--paper", action="store_true", help="also table.tex and figures/*.pdf")
    report.add_argument(
        "--sd",
        action="store_true",
        help="as --paper, with the standard deviation over seeds in place of the interval",
    )
    report.add_argument("--tensorboard", action="store_true", help="also TensorBoard's event files")

    predict = add(
        "predict",
        "apply a model to table rows, mail or images, as CSV on standard output",
        module="predict",
    )
    predict.add_argument("model", type=Path, metavar="MODEL", help="a model file or run folder")
    predict.add_argument(
        "inputs",
        type=Path,
        nargs="*",
        metavar="INPUT",
        help="files, folders, or - for standard input; for a vertical model, each party's table",
    )
    predict.add_argument(
        "--probabilities", action="store_true", help="add a column p_LABEL for each class"
    )
    predict.add_argument(
        "--keep", action="append", default=[], metavar="COL", help="add this column of the input"
    )
    predict.add_argument(
        "--as-is",
        action="append",
        default=[],
        metavar="COL",
        help="take this column as it stands, though it differs from the training data",
    )
    predict.add_argument(
        "--positive", metavar="LABEL", help="the class that a threshold refers to (the run's)"
    )
    predict.add_argument(
        "--explain", action="store_true", help="add the words or columns that weighed most"
    )
    predict.add_argument(
        "--unsure",
        action="store_true",
        help="answer `unsure` for unfamiliar mail, as a model of spam always does",
    )

    export = add("export", "write a model as a file that other programs run", module="export")
    export.add_argument("model", type=Path, metavar="MODEL", help="a model file or run folder")
    export.add_argument(
        "file", type=Path, metavar="FILE", help="NAME.onnx or, for a network's state dict, NAME.pt"
    )
    for command in (predict, export):
        command.add_argument("--site", help="whose intercept to use, if the model has one for each")

    filter_ = add("filter", "add a label to one mail, from standard input to output", module="mail")
    serve = add("serve", "answer SpamAssassin's spamc on loopback", module="mail")
    serve.add_argument("--port", type=int, default=783, metavar="N", help="the port (783)")
    serve.add_argument(
        "--max-size",
        type=int,
        default=10 << 20,
        metavar="BYTES",
        help="the largest mail to read (10 MiB)",
    )
    serve.add_argument("--allow-tell", action="store_true", help="take corrections from `spamc -L`")
    learn = add("learn", "correct a model of mail, on this machine", module="learn")
    for command in (filter_, serve, learn):
        command.add_argument("model", type=Path, metavar="MODEL", help="a model file or run folder")
    learn.add_argument(
        "label",
        metavar="LABEL",
        help="the right class, such as spam or ham; `forget` takes it back",
    )
    learn.add_argument(
        "inputs",
        type=Path,
        nargs="+",
        metavar="INPUT",
        help="files, folders, or - for standard input",
    )
    for command in (filter_, serve):
        command.add_argument(
            "--positive", metavar="LABEL", help="the class that is spam, if it has another name"
        )
    for command in (predict, filter_, serve):
        command.add_argument(
            "--threshold",
            type=float,
            metavar="T",
            help="answer the positive one of two classes where its probability is at least T",
        )
        command.add_argument(
            "--max-fpr",
            type=float,
            metavar="RATE",
            help="set the threshold from a largest false-positive rate (for spam: 0.005)",
        )
        command.add_argument(
            "--unsure-from",
            type=float,
            metavar="P",
            help="answer `unsure` from this probability up to the threshold",
        )
    for command in (predict, filter_, serve, export):
        command.add_argument(
            "--module", metavar="FILE.py", help="run this file, if the model is your own network"
        )

    data = add_group("data", "fetch or inspect data")
    fetch = add("fetch", "download a data set from its publisher, and verify it", data, "data")
    fetch.add_argument(
        "name",
        metavar="NAME",
        help="enron, enron-raw, mnist, maternal, credit, or the hub's OWNER/NAME",
    )
    check = add("check", "print the notes and warnings on a study's data", data, "data")
    check.add_argument("study", type=Path, metavar="STUDY.toml", help="the study file")
    for command in (run, compare, check):
        command.add_argument(
            "--set",
            dest="overrides",
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help="override a key in every arm, or as PATTERN:KEY in the arms whose names match",
        )
    show = add(
        "show",
        "print what the suite reads from mail, tables or images, as JSON Lines",
        data,
        "data",
    )
    show.add_argument("path", type=Path, metavar="PATH", help="a file or folder")
    show.add_argument("--header", metavar="A,B,C", help="column names, for a table that has none")
    for command in (compare, predict, filter_, serve, learn, show):
        command.add_argument(
            "--encoding",
            metavar="NAME",
            help="the encoding of text that states none, such as cp1252 (guessed)",
        )

    deploy = add_group("deploy", "set up and run a real federation")
    init = add(
        "init",
        "write certificates, keys, a bundle for each site and a Compose file",
        deploy,
        "deploy",
    )
    init.add_argument("folder", type=Path, metavar="DIR", help="the folder to write")
    init.add_argument("--sites", required=True, metavar="A,B,C", help="the sites' names")
    init.add_argument(
        "--host", default="localhost", help="the server, as the sites know it (localhost)"
    )
    init.add_argument("--port", type=int, default=8443, help="the port that sites reach (8443)")
    server = add("server", "run the SuperLink behind its proxy", deploy, "deploy")
    site = add("site", "run a site's SuperNode", deploy, "deploy")
    status = add("status", "on the server: show which sites are connected", deploy, "deploy")
    at_site = {
        name: add(name, f"at a site: {job}", deploy, "steward")
        for name, job in {
            "review": "show each study that waits, and how the site's file fits it",
            "approve": "approve exactly what `review` showed under an ID",
            "revoke": "take an approval back, or turn a study down",
            "log": "list what has left the site",
            "budget": "show the privacy budget spent and left",
            "verdict": "compare its latest model with training alone",
            "promote": "put a model that was kept aside into service",
        }.items()
    }
    for command in (server, site, status, *at_site.values()):
        command.add_argument(
            "bundle", type=Path, metavar="BUNDLE", help="its folder from `deploy init`"
        )
    for name in ("approve", "revoke"):
        at_site[name].add_argument("name", metavar="ID", help="the study, as `review` names it")
    at_site["approve"].add_argument(
        "--budget",
        type=float,
        metavar="EPSILON",
        help="also for later runs on new rows, until they have spent this much together",
    )
    at_site["promote"].add_argument("run", metavar="RUN", help="the run's name, or its ending")
    site.add_argument(
        "--rehearsal",
        action="store_true",
        help="approve each study that fits: only where one person holds all sites' rows",
    )
    site.add_argument("--data", type=Path, metavar="PATH", help="in place of site.toml's path")
    site.add_argument("--superlink", metavar="HOST:PORT", help="in place of site.toml's")
    site.add_argument(
        "--own-network", action="store_true", help="report all of this host's traffic as the site's"
    )
    more = add("add", "admit a further site, and write its bundle", deploy, "deploy")
    bar = add("bar", "bar a site, also from a running server", deploy, "deploy")
    renew = add("renew", "renew the certificates, for the same keys", deploy, "deploy")
    for command in (more, bar, renew):
        command.add_argument(
            "folder", type=Path, metavar="DIR", help="the folder from `deploy init`"
        )
    for command in (more, bar):
        command.add_argument("name", metavar="SITE", help="the site's name")
    renew.add_argument("--host", help="a new name of the server, beside those that it has")

    offline = add("offline", "run a command with loopback only, then end what it left running")
    offline.add_argument("program", metavar="COMMAND", help="the program to run")
    offline.add_argument(
        "arguments", nargs=argparse.REMAINDER, metavar="ARGUMENT", help="its arguments"
    )
    return parser
