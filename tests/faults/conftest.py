import pytest

from tests.faults.stage import running_stage


@pytest.fixture(scope="module")
def stage():
    with running_stage() as running:
        yield running
