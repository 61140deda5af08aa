import pytest

from tests.load.source import Source


@pytest.fixture
def source(project, api):
    return Source(project, api)
