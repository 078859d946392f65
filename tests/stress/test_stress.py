"""Runs the stress scripts at sizes small enough for the test suite."""

import pytest

from companion.core.types.messages import DeliveryStatus
from tests.stress import kills, quitting, year
from tests.stress.workloads import WORKLOADS

pytestmark = pytest.mark.slow


def test_kill_during_each_workload_loses_no_data(tmp_path):
    kills.run_kill_test(tmp_path, len(WORKLOADS))


async def test_simulated_year_bounds_object_and_backup_counts(tmp_path):
    samples = await year.simulate_year(tmp_path, 140)
    assert samples[-1].object_count < 1.02 * samples[4].object_count
    assert 2 <= samples[-1].backup_count <= 4


async def test_quit_during_reply_preserves_partial_reply(app_paths, open_app):
    code, _, errors = quitting.measure_quit("reply", app_paths)
    assert (code, "Traceback" in errors) == (0, False)
    app = await open_app()
    question, reply = await app.chat.open((await app.personas.get_current_persona()).id).list_messages(limit=2)
    assert (question.text, bool(reply.text)) == (quitting.QUESTION, True)
    assert reply.delivery is not DeliveryStatus.STREAMING


async def test_quit_during_import_leaves_import_resumable(app_paths, open_app):
    code, _, errors = quitting.measure_quit("import", app_paths)
    assert (code, "Traceback" in errors) == (0, False)
    assert [record.finished for record in await (await open_app()).imports.list_imports()] == [False]
