"""A source whose records are written as `id:value@day`, such as `1:a@5`."""

import re
from dataclasses import dataclass

import pytest

WINDOWED = {"incremental": {"column": "at", "since_param": "since", "until_param": "until"}}


def day(number):
    return f"2026-01-{int(number):02}T00:00:00+00:00"


@dataclass
class Source:
    project: object
    api: object

    def pipeline(self, mode, *, windowed=True, columns=None, **table):
        columns = {"v": "text", "at": "timestamptz"} | (columns or {})
        self.project.pipeline(columns, WINDOWED if windowed else {}, mode=mode, **table)

    def holds(self, records):
        """A value of `bad` is one that no text column takes."""
        self.api.serve(
            [
                {
                    "id": int(key),
                    "v": [] if value == "bad" else value,
                    "at": day(at or 1),
                    "extra": f"x{value}",
                }
                for key, value, at in re.findall(r"(\d+):(\w+)(?:@(\d+))?", records)
            ]
        )

    def run(self, records, *options, code=0):
        self.holds(records)
        return self.project.run(*options, code=code)

    def read(self, records, batch, *options):
        """Extract a batch, and leave it unpublished."""
        self.holds(records)
        self.project.stages("extract", batch, *options)

    def publish(self, batch, code=0):
        return self.project.stages("transform validate load", batch, code=code)

    def table(self):
        return " ".join(self.project.rows("id || ':' || v", "id, at, _read_at"))

    def history(self):
        """Each version with the days from and to which it held, where `now` is the time of a read."""
        spell = (
            "CASE WHEN {0} IS NULL THEN '' WHEN {0} > '2026-02-01' THEN 'now' ELSE to_char({0}, 'FMDD') END"
        )
        period = f"{spell.format('valid_from')} || '-' || {spell.format('valid_to')}"
        return " ".join(self.project.rows(f"id || ':' || v || '/' || {period}", "id, valid_from, _read_at"))


@pytest.fixture
def source(project, api):
    return Source(project, api)
