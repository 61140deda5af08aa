"""What the channels share whose recipients are connections."""

from typing import TYPE_CHECKING, Any

from tidegate.alerts.channels import NotSent, Recipients, timeout_of

if TYPE_CHECKING:
    from requests import Response

    from tidegate.config.connections import Connection


def by_connection(module: str, reached: str, holds: str, *, are_pagers: bool = False) -> Recipients:
    """A channel's usual connection has its name."""
    return Recipients(
        f"The connections of {reached}.",
        "[a-z][a-z0-9_]*",
        f"a connection id. Name the connection that holds {holds}",
        (module.rpartition(".")[2],),
        # Most chat services take one message a second, and Slack may answer "ok" to more and drop them.
        pause_seconds=0 if are_pagers else 1,
        are_pagers=are_pagers,
    )


def connection_id(to: str) -> str:
    return to


def post(connection: "Connection", url: str, payload: dict[str, Any]) -> "Response":
    import requests

    proxy = connection.extras.get("proxy")
    try:
        return requests.post(
            url,
            json=payload,
            timeout=timeout_of(connection),
            proxies={"http": proxy, "https": proxy} if proxy else None,
            allow_redirects=False,
        )
    except requests.RequestException as error:
        # Its message would hold the URL, which may be the secret.
        raise NotSent(f"The server cannot be reached ({type(error).__name__}).") from None
