"""The cluster's sample API."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import count
from typing import Any

from tests.e2e.airflow_api import Api


class Shop(Api):
    def set_faults(self, **faults: Any) -> None:
        self.json("PUT", "/faults", faults)

    @contextmanager
    def faulty(self, **faults: Any) -> Iterator[None]:
        """Add faults to a shop whose clock the `shop` fixture has stopped."""
        self.set_faults(frozen=True, **faults)
        try:
            yield
        finally:
            self.set_faults(frozen=True)

    def records(self, path: str) -> Iterator[dict[str, Any]]:
        for page in count(1):
            answer = self.call("GET", path, page=page, per_page=2000)
            items = json.loads(answer.text, parse_float=Decimal)["data"]["items"]
            if not items:
                return
            yield from items
