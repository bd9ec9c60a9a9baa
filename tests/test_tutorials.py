"""Each page of docs/tutorials/ is followed in an empty folder, block by block.

- A block whose first line is a comment that names a file, such as `# trial.toml`, is saved there.
- An `sh` block is run. All of a page's blocks share one shell, which stops at the first failure.
- Each line of a `text` block must appear in the output of the commands since the last such block.
  In it, `...` stands for any part of a line, and the amount of white space does not count.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

PAGES = sorted(Path(__file__).parents[1].glob("docs/tutorials/*.md"))


def script_of(page, logs):
    """The shell script, and each expected text with the logs that must hold it."""
    script, expected, unread = [], [], []
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    for number, (language, text) in enumerate(blocks):
        if file := re.match(r"# ([\w/-]+\.\w+)\n", text):
            script.append(f"printf %s {shlex.quote(text)} > {file[1]}")
        elif language == "sh":
            unread.append(logs / f"{number:03}.log")
            script.append(f"{{\n{text}}} > {shlex.quote(str(unread[-1]))} 2>&1")
        elif language == "text":
            expected.append((text, unread or expected[-1][1]))
            unread = []
    return "\n".join(script), expected


def appears(line, output):
    parts = (r"\s+".join(map(re.escape, part.split())) for part in line.split("..."))
    return re.search(".*".join(parts), output)


def follow(page, tmp_path):
    folder, logs = tmp_path / "empty", tmp_path / "logs"
    folder.mkdir()
    logs.mkdir()
    script, expected = script_of(page, logs)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with subprocess.Popen(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path, "COLUMNS": "100"},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    ) as shell:
        try:
            status = shell.wait(timeout=900)
        finally:
            with suppress(ProcessLookupError):  # what a page left running in the background
                os.killpg(shell.pid, signal.SIGKILL)
    assert status == 0, max(logs.iterdir()).read_text("utf-8")
    assert expected, "the page shows no output"
    for text, own in expected:
        output = "".join(log.read_text("utf-8") for log in own)
        for line in text.splitlines():
            assert appears(line, output), f"{line!r} is not in:\n{output}"


@pytest.mark.slow
@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_a_tutorial_gives_what_it_shows(path, tmp_path):
    follow(path.read_text("utf-8"), tmp_path)


@pytest.mark.parametrize(
    ("commands", "shown", "fault"),
    [
        ("false\necho late", "late", "assert 1 == 0"),
        ("cat a.toml", "b = ... 3", "is not in"),
        ("cat a.toml", "b = '... 2'\n```\n```sh\necho c\n```\n```text\nb =", "'b =' is not in"),
    ],
)
def test_a_page_that_is_wrong_fails(tmp_path, commands, shown, fault):
    page = f"```toml\n# a.toml\nb = '1 2'\n```\n```sh\n{commands}\n```\n```text\n{shown}\n```\n"
    with pytest.raises(AssertionError, match=fault):
        follow(page, tmp_path)
