"""The routes of quality reports and their failing rows."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse, StreamingResponse

from tidegate.config.project import file_names
from tidegate.errors import TidegateError
from tidegate.status.page.rendering import PRIVATE, Render
from tidegate.status.page.visitor import Visitor, require
from tidegate.status.reports import count_failing_rows, read_failing_rows, read_report

T = TypeVar("T")

# A report holds a source's values and shares the UI's origin: it gets none of its own, no script, no network.
REPORT_POLICY = (
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:;"
    " frame-ancestors 'self'"
)
_THEMES = {
    theme: f"<style>:root {{ color-scheme: {theme}; }}</style>".encode() for theme in ("light", "dark")
}


def report_routes(project: Path, home: str, visitor_of: Callable[..., Visitor], render: Render) -> APIRouter:
    routes = APIRouter()

    def owner(suite: str, visitor: Visitor) -> str:
        """The DAG whose readers may see a suite's report."""
        name = suite.partition(".")[0] if suite in file_names(project / "dq") else suite
        require(project, name, visitor)
        return name

    @routes.get("/pipelines/{name}/{batch}")
    def framed_report(name: str, batch: str, visitor: Annotated[Visitor, Depends(visitor_of)]) -> Response:
        require(project, name, visitor)
        # A child table's suite is dq/NAME.TABLE.yml, and has a report of its own.
        suites = [one for one in file_names(project / "dq") if one.partition(".")[0] == name] or [name]
        failing = dict.fromkeys(suites, 0)
        with suppress(TidegateError):  # the frame says why
            failing = {one: count_failing_rows(one, batch) for one in suites}
        return render("report.html", name=name, batch=batch, failing=failing)

    @routes.get("/reports/{suite}/{batch}")
    def report(
        request: Request,
        suite: str,
        batch: str,
        visitor: Annotated[Visitor, Depends(visitor_of)],
        theme: str = "",
    ) -> Response:
        name = owner(suite, visitor)
        # An alert leads here. With no script a report cannot know Airflow's theme, so its frame tells it.
        if not theme and "text/html" in request.headers.get("Accept", ""):
            section = "" if suite == name else f"#{suite}"
            return RedirectResponse(f"{home}/pipelines/{name}/{quote(batch)}{section}", headers=PRIVATE)
        missing = (
            f"{suite} has no report for the batch {batch}. A batch gets one when its suite validates it,"
            " and keeps it for as long as the reports bucket does."
        )
        page = _found(partial(read_report, suite, batch), missing) + _THEMES.get(theme, b"")
        return HTMLResponse(page, headers=PRIVATE | {"Content-Security-Policy": REPORT_POLICY})

    @routes.get("/reports/{suite}/{batch}/failing-rows.csv")
    def failing_rows(suite: str, batch: str, visitor: Annotated[Visitor, Depends(visitor_of)]) -> Response:
        owner(suite, visitor)
        missing = f"{suite} has no failing rows for the batch {batch}."
        content = _found(partial(read_failing_rows, suite, batch), missing)
        filename = re.sub(r"[^\w.-]", "_", f"{suite}-{batch}-failing-rows.csv", flags=re.ASCII)
        headers = PRIVATE | {"Content-Disposition": f'attachment; filename="{filename}"'}
        return StreamingResponse(content, headers=headers, media_type="text/csv")

    return routes


def _found(read: Callable[[], T | None], missing: str) -> T:
    try:
        content = read()
    except TidegateError as error:
        raise HTTPException(503, f"The report cannot be read now. {error}") from None
    if content is None:
        raise HTTPException(404, missing)
    return content
