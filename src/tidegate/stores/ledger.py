"""The two copies of the alerts' ledger: a row of `tidegate.alerts`, and an object in the lake."""

from typing import Any

from botocore.exceptions import ClientError

from tidegate.stores.lake import Lake
from tidegate.stores.warehouse import Session

# No pipeline's name starts with an underscore.
KEY = "_alerts/ledger.json"


class Overtaken(Exception):
    """Another process wrote to the lake first."""


def read_row(session: Session) -> str:
    row = session.execute("SELECT ledger::text FROM tidegate.alerts").fetchone()
    return str(row[0]) if row else "{}"


def write_row(session: Session, content: bytes) -> None:
    session.execute(
        "INSERT INTO tidegate.alerts (ledger) VALUES (%s)"
        " ON CONFLICT (id) DO UPDATE SET ledger = excluded.ledger",
        [content.decode()],
    )


def read_object(lake: Lake) -> tuple[bytes, str | None]:
    """Its content and its ETag."""
    with lake.opened("reports", KEY) as found:
        return (found["Body"].read(), found["ETag"]) if found else (b"{}", None)


def write_object(lake: Lake, content: bytes, etag: str | None) -> None:
    condition: dict[str, Any] = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
    with lake.explained("reports"):
        try:
            lake.client.put_object(Bucket=lake.name("reports"), Key=KEY, Body=content, **condition)
        except ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] in (409, 412):
                raise Overtaken from None
            raise
