import json

import pytest

from tests.support.command_line import run_cli
from tests.support.embedder import load_real_embedder

pytestmark = pytest.mark.slow


def test_about_command_classifies_and_prints_a_remembered_fact(app_paths):
    load_real_embedder()
    run_cli(app_paths, "remember", "I work as a vet")
    assert run_cli(app_paths, "about").stdout == "Work and study\n  I work as a vet\n"
    assert json.loads(run_cli(app_paths, "about", "--json").stdout)["section"] == "work"
