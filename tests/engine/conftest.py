from tests.load.source import source  # noqa: F401
