from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).parents[2]
