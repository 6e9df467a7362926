"""What can be told of the manual without a daemon. test_following.py runs it."""

import re
import tomllib

import pytest
from typer.main import get_command

from labd.cli.main import app
from labd.core.documents import read_document
from labd.core.plans import parse_plan
from labd.core.scenes import SceneContent
from labd.core.settings import Settings
from labd.core.studies import StudyPlan
from tests.e2e.manual import CURL, NOT_RUN, PAGES, blocks, commands, fenced, is_run, shell_lines


def lines(name):
    return [line for text in blocks(name, "sh") if not text.startswith(CURL) for line in shell_lines(text)]


@pytest.mark.parametrize("name", PAGES)
def test_every_link_and_command_exists(name):
    page, text = PAGES[name], PAGES[name].read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    assert set(re.findall(r"`labd ([a-z]+)", text)) <= get_command(app).commands.keys()


@pytest.mark.parametrize("name", PAGES)
def test_every_block_is_run_or_is_listed_with_a_reason(name):
    assert {language for language, _ in fenced(name)} <= {"sh", "python", "yaml", "toml", "csv"}
    assert [line for line in filter(is_run, lines(name)) if any(words[0] != "labd" for words in commands(line))] == []


def test_no_reason_outlives_its_command():
    every = [line for name in PAGES for line in lines(name)]
    assert [start for start in NOT_RUN if not any(re.match(start, line) for line in every)] == []


@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name, "yaml") or blocks(name, "toml")])
def test_every_plan_scene_and_setting_is_valid(name):
    for fields in (read_document(text.encode()) for text in blocks(name, "yaml")):
        {"scenes.md": SceneContent.model_validate, "observers.md": StudyPlan.model_validate}.get(name, parse_plan)(
            fields
        )
    for table in map(tomllib.loads, blocks(name, "toml")):
        if "project" not in table:
            Settings.model_validate({"name": "bench"} | table, context={"folder": PAGES[name].parent})


def test_the_command_lines_that_are_not_run_parse():
    """With their subcommands and options, as far as that can be told without running them."""
    for line in (line for name in PAGES for line in lines(name) if line.startswith("labd ") and not is_run(line)):
        command, [(_, *words)] = get_command(app), commands(line)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
        assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(words))) <= known, line
