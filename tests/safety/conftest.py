import pytest

from companion.core.types.backups import CheckResult, CheckStatus


@pytest.fixture
def run_health_check():
    """`await run_health_check(app)` returns the results keyed by component name."""

    async def run_health_check(app):
        results = await app.backups.run_health_check(lambda _: None, lambda _: CheckResult("Sound", CheckStatus.OK))
        return {result.component: result for result in results}

    return run_health_check
