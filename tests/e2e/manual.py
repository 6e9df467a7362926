"""Follows a page of the manual as its reader would: every `sh` and `python` block, from the top."""

import re
import shlex
import subprocess
from pathlib import Path

import yaml
from typer.testing import CliRunner

from labd.cli.main import app
from labd.core.documents import read_document
from labd.core.runs import FINISHED
from tests.conftest import ROOT
from tests.lab import until

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
NOT_RUN = {
    r"make |python3\.14 -m venv |micromamba ": "installs, or runs these tests; test_installed.py has the demo",
    r"sudo |export LABD_TOKEN=\$\(sudo ": "needs root and systemd",
    r"(mkdir rig && )?docker ": "needs Docker",
    r"dask ": "names another machine; tests/cluster starts a scheduler and workers",
    r"python -m benchmarks\.": "takes minutes",
    r"labd (sim|serve) ?": "never ends; the tests' own bench and daemon are started by these",
    r"labd (init|pair) ?": "asks for a hub on the network; test_setting_up.py and tests/drivers give it the bench's",
    r"labd conform ": "takes minutes, and a person at the cable; test_conformance.py runs it",
    r"labd rigs --forget ": "needs a second rig, on Postgres, whose daemon is gone",
}
"""How a shell line starts, and why it cannot be run here. Every other line is run, or fails the test."""
CURL = "api() { curl "
"""How the block starts that bash itself runs."""


def fenced(name):
    """Each block's language and text."""
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", PAGES[name].read_text(), re.DOTALL | re.MULTILINE)


def blocks(name, language):
    return [text for own, text in fenced(name) if own == language]


def shell_lines(text):
    return [line.strip() for line in text.replace("\\\n", " ").splitlines() if line.strip()]


def is_run(line):
    return not any(re.match(start, line) for start in NOT_RUN)


def commands(line):
    """The words of each command on a line, with the brackets that mark an option as optional still on."""
    return [shlex.split(each) for each in re.sub(r"\s#.*", "", line).split("&&")]


class Reader:
    """Works in the current folder. What it changes in a page is said by `swap` and `plan`, and nowhere else."""

    def __init__(self, served, name):
        self.served, self.lab, self.name = served, served.lab, name
        self.names = {}
        """What the page's Python has defined."""
        self.said = {}
        """What each command printed, by its line."""
        self.before = {}
        """What a person does before the command that starts so."""
        self._swaps = {"http://127.0.0.1:8420": served.url}

    def swap(self, swaps):
        """Replaces text in the blocks, such as a run's number."""
        for old in swaps:
            assert old in "".join(blocks(self.name, "sh") + blocks(self.name, "python")), f"no block has {old!r}"
        self._swaps |= swaps

    def plan(self, path, text=None, **changes):
        """Saves `text`, or else the repository's file of that path, with these fields replaced. None drops one."""
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        fields = read_document((text or (ROOT / path).read_text()).encode()) | changes
        Path(path).write_text(yaml.safe_dump({key: value for key, value in fields.items() if value is not None}))

    def next_run(self):
        return max((run.id for run in self.lab.runs(limit=1)), default=0) + 1

    def follow(self):
        swapped = re.compile("|".join(map(re.escape, sorted(self._swaps, key=len, reverse=True))))
        for language, written in fenced(self.name):
            text = swapped.sub(lambda found: self._swaps[found[0]], written)
            if language == "python":
                exec(compile(text, self.name, "exec"), self.names)
            elif language == "sh" and text.startswith(CURL):
                done = subprocess.run(["bash", "-ec", text], capture_output=True, text=True)
                assert done.returncode == 0, done.stdout + done.stderr
            elif language == "sh":
                for line in filter(is_run, shell_lines(text)):
                    for words in commands(line):
                        self.type([word for word in words if not re.fullmatch(r"\[[A-Z]+\]", word)])
        until(self.at_rest)

    def type(self, words):
        """In this process, since a new one for each command would take longer than all that they do."""
        line = " ".join(words)
        assert words[0] == "labd", f"{self.name}: teach the reader to run `{line}`, or list it in NOT_RUN"
        until(self.at_rest)
        for start, act in self.before.items():
            if line.startswith(start):
                act()
        arguments, file = (words[1:-2], words[-1]) if words[-2] == ">" else (words[1:], None)
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        # The doctor also judges timing, which a busy machine can spoil.
        assert done.exit_code in ({0, 1} if line == "labd doctor" else {0}), f"{line}\n{done.output}"
        self.said[line] = done.stdout
        if file:
            Path(file).write_text(done.stdout)

    def at_rest(self):
        """Nothing goes on by itself: each run is over, waits for a person, or waits for its time."""
        return all(run.state in {*FINISHED, "waiting"} or run.not_before for run in self.lab.runs(limit=10))
