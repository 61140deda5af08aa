"""Calls a project's function in a process of its own.

So nothing that it or its programs print passes unmasked, it is handed no other connection, and whatever it
started ends with the read.
"""

import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen, TimeoutExpired
from tempfile import TemporaryDirectory
from typing import IO, Any
from urllib.parse import unquote

from tidegate.config.connections import Connection, variable
from tidegate.config.paths import walk
from tidegate.errors import BadConfig, Temporary, TidegateError
from tidegate.sources.python.worker import Call, End, Page
from tidegate.stores.secrets import mask, protect

_START = "import sys; from tidegate.sources.python.worker import main; main(int(sys.argv[1]))"
_EXIT_SECONDS = 2
_LONGEST_CAUSE = 600
_SECRET_NAME = re.compile("(?i)key|token|secret|pass|pwd|credential|auth")
_LONG = 16
_SURE_NAME = re.compile("(?i)(?:token|secret|password|api.?key)$")

log = logging.getLogger(__name__)


def pages_of(call: Call, root: Path, connection_id: str | None = None) -> Generator[Page | End]:
    """The function's pages, and last how it ended."""
    own = connection_id and variable(connection_id)
    environment = {
        name: value for name, value in os.environ.items() if name == own or not name.startswith(variable(""))
    }
    # A function that is killed cannot remove its temporary files, which may hold a secret.
    scratch = TemporaryDirectory(prefix="tidegate-", ignore_cleanup_errors=True)
    pipe, theirs = Pipe()
    with theirs:
        process = Popen(
            [sys.executable, "-B", "-P", "-u", "-c", _START, str(theirs.fileno())],
            cwd=root,
            env=environment | {"TMPDIR": scratch.name, "PYTHONIOENCODING": "utf-8:backslashreplace"},
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=STDOUT,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    relay = threading.Thread(target=_log_lines, args=(process.stdout,), daemon=True)
    relay.start()
    try:
        pipe.send(call)
        while isinstance(message := pipe.recv(), Page):
            yield message
        with suppress(TimeoutExpired):
            process.wait(_EXIT_SECONDS)
    except (EOFError, OSError):
        message = Temporary(_death(process.wait()), "killed")
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        relay.join(_EXIT_SECONDS)
        pipe.close()
        scratch.cleanup()
    if isinstance(message, TidegateError):
        line = " ".join(mask(f"{call.function} {message}").split())
        raise type(message)(line[:_LONGEST_CAUSE] + "…" * (len(line) > _LONGEST_CAUSE), message.code)
    yield message


def _death(code: int) -> str:
    if code < 0:
        return f"was ended by signal {-code}. Signal 9 often means too little memory."
    return f"ended its process with code {code} before it was done. See the log."


def _log_lines(output: IO[bytes]) -> None:
    with output:
        for line in output:
            log.info("%s", line.decode(errors="replace").rstrip())


def protect_secrets(connection: Connection) -> None:
    """Nothing says how a function logs in, so whatever could be a secret is masked."""
    in_address = re.findall("//[^/:]*:([^/]*)@", connection.host or "")
    key_as_login = [connection.login] if connection.login and not connection.password else []
    texts = _texts(connection.extras)
    in_extras = [text for name, text in texts if _SECRET_NAME.search(name) or len(text) >= _LONG]
    for secret in [connection.password or "", *in_address, *key_as_login, *in_extras]:
        # The log is masked a line at a time, and a private key has many.
        for text in [secret.strip(), *(line for line in secret.splitlines() if len(line) >= _LONG)]:
            protect(text)


def refuse_secrets(function: str, state: dict[str, Any], connection: Connection) -> None:
    """Only what is surely a secret counts, since a tap's state repeats some of its settings."""
    named = [text for name, text in _texts(connection.extras) if _SURE_NAME.search(name)]
    saved = "\n".join(f"{text}\n{unquote(text)}" for _, text in _texts(state))
    if any(len(secret) >= _LONG and secret in saved for secret in [connection.password or "", *named]):
        raise BadConfig(
            f"{function} left a secret of its connection in `context.state`, which is stored in the clear."
            " Nothing was loaded. Save only the position, and not a whole URL or the settings."
        )


def _texts(value: Any) -> Iterator[tuple[str, str]]:
    return ((name, one) for name, one in walk(value) if isinstance(one, str))
