"""The command line. Each command imports what it needs, so that `--help` is instant."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from flclassificationdata.errors import InputError
from flsuite import __version__


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit 0: all runs are complete. 1: a run failed. 2: bad input."""
    options = vars(_parser().parse_args(arguments))
    name = options.pop("handler")
    try:
        if name == "offline":
            from flsuite.experiments.offline import run_offline

            return run_offline([options["program"], *options["arguments"]])
        from flsuite.experiments import commands

        status: int = getattr(commands, name)(**options)
        sys.stdout.flush()
    except InputError as error:
        print(f"flsuite: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("flsuite: interrupted; finished runs are kept", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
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

    def add(name: str, job: str, group: str = "") -> argparse.ArgumentParser:
        command = (data if group else commands).add_parser(name, help=job, description=job)
        command.set_defaults(handler=name)
        return command

    demo = add("demo", "run a small study on data that scikit-learn ships")
    run = add("run", "run what is missing of a study, then write its report")
    run.add_argument("study", type=Path, metavar="STUDY.toml")
    run.add_argument(
        "--set",
        dest="overrides",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a key in every arm",
    )
    run.add_argument("--dry-run", action="store_true", help="check the study and list its runs")
    for command in (demo, run):
        command.add_argument(
            "--out", type=Path, metavar="DIR", help="results folder (default: flsuite-results/NAME)"
        )
        command.add_argument("--cores", type=int, metavar="N", help="cores to use (default: all)")

    report = add("report", "rebuild report.html and summary.csv from the stored runs")
    report.add_argument("folder", type=Path, metavar="DIR")

    predict = add("predict", "classify mail, table rows or images, as CSV on standard output")
    predict.add_argument("model", type=Path, metavar="MODEL", help="a model file or run folder")
    predict.add_argument("inputs", type=Path, nargs="+", metavar="INPUT")

    data = commands.add_parser("data", help="fetch or inspect data").add_subparsers(
        required=True, metavar="COMMAND"
    )
    fetch = add("fetch", "download a data set from its publisher, and verify it", "data")
    fetch.add_argument("name", metavar="NAME")
    show = add("show", "print what the suite reads from mail or a table, as JSON Lines", "data")
    show.add_argument("path", type=Path, metavar="PATH")

    offline = add("offline", "run a command with loopback only, then end what it left running")
    offline.add_argument("program", metavar="COMMAND")
    offline.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARGUMENT")
    return parser
