"""Turns the templates into answers, which no cache keeps and in which only our own script runs."""

import secrets
from collections.abc import Callable

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from tidegate.config.units import spell_moment
from tidegate.status import wording
from tidegate.status.charts import duration_chart, rows_chart

Render = Callable[..., HTMLResponse]

REPLAYABLE = ("gate", "rejects", "fuse", "incomplete", "mask")
"""The kinds of incident that a replay of their batch may end."""
PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_POLICY = (
    "default-src 'none'; style-src 'nonce-{0}'; script-src 'nonce-{0}'; connect-src 'self'; img-src 'self';"
    " frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'self'"
)


def renderer(airflow_path: str) -> Render:
    templates = Environment(
        loader=PackageLoader("tidegate.status.page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {
        "airflow": airflow_path,
        "home": f"{airflow_path}/tidegate",
        "wording": wording,
        "REPLAYABLE": REPLAYABLE,
        "rows_chart": rows_chart,
        "duration_chart": duration_chart,
    }
    templates.filters |= {
        "number": "{:,}".format,
        "span": wording.span,
        "moment": spell_moment,
    }

    def render(template: str, code: int = 200, /, **values: object) -> HTMLResponse:
        nonce = secrets.token_urlsafe()
        page = templates.get_template(template).render(nonce=nonce, **values)
        return HTMLResponse(page, code, PRIVATE | {"Content-Security-Policy": _POLICY.format(nonce)})

    return render
