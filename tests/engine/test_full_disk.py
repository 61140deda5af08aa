import tempfile
from pathlib import Path

import pytest

from tests.fake_api import Reply, numbered, page_of
from tidegate.sources.http import landing

pytestmark = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


@pytest.mark.parametrize("part_bytes", [2**20, 1], ids=["in one process", "in the second"])
def test_a_full_disk_is_named_and_a_retry_loads_the_batch(project, api, monkeypatch, part_bytes):
    make_folder = tempfile.mkdtemp

    def with_no_room_for_rows(*args, **kwargs):
        Path(folder := make_folder(*args, **kwargs), "rows.parquet").symlink_to("/dev/full")
        return folder

    monkeypatch.setattr(landing, "PART_BYTES", part_bytes)
    api.serve(lambda call: page_of(numbered(9), call, 3))
    project.pipeline(source={"pagination": {"type": "page"}})
    with monkeypatch.context() as full:
        full.setattr(tempfile, "mkdtemp", with_no_room_for_rows)
        failed = project.run(code=75)

    assert f"The disk of the scratch folder, {tempfile.gettempdir()}, is full." in failed["error"]
    assert not project.has_table()
    assert project.stages("transform validate load", failed["batch"])["loaded"] == 9


def test_the_api_is_not_blamed_for_a_file_that_finds_no_room(project, api, monkeypatch):
    open_file = Path.open

    def with_no_room(file, mode="r", *args, **kwargs):
        if mode == "wb":
            file.symlink_to("/dev/full")
        return open_file(file, mode, *args, **kwargs)

    monkeypatch.setattr(Path, "open", with_no_room)
    api.serve(Reply("id\n1\n", headers={"Content-Type": "text/csv"}))
    project.pipeline(source={"retries": 2})

    assert project.run(code=75)["error"].startswith("The disk of the scratch folder")
    assert len(api.calls) == 1
