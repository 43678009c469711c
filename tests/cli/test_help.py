import re

import pytest
import typer

from dxonnx.cli import app
from dxonnx.inputs.registry import constraint_types
from tests.builders import cli

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_help_names_no_python_type(name):
    result = cli(*name.split(), "--help")
    page = result.stdout
    assert result.exit_code == 0 and "--help" in page and f" {name or 'COMMAND'} " in page
    assert not re.search(r"<[\w\[\]|, ]+>|[{}]", page)


def test_every_flag_that_takes_a_value_names_it():
    flags = (each for command in COMMANDS.values() for each in command.params)
    assert not [each.name for each in flags if not (each.metavar or getattr(each, "is_flag", 0))]


def test_every_command_is_listed_under_a_job():
    page = cli("--help").stdout
    assert "Commands" not in page
    assert page.index("Get started") < page.index("demo") < page.index("Search for disagreements")


def test_the_help_of_constraint_names_them_all():
    (flag,) = (each for each in COMMANDS["run"].params if each.name == "constraint")
    assert set(constraint_types()) <= set(re.findall(r"\w+", flag.help))
