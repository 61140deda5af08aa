"""Work that each test would repeat and that none is about."""

import base64
import compileall
import functools
import gc
import hashlib
import hmac
import os

import boto3
import pytest
import typer.testing
from psycopg import sql

import tidegate

_command_line = functools.cache(typer.testing._get_command)


@pytest.fixture(autouse=True)
def built_once():
    """A process builds its S3 client and its command line once, and a test would for each command."""
    make_client, clients = boto3.client, {}

    def client(*given, config=None, **named):
        settings = [one for one in os.environ.items() if "AWS_" in one[0] or "PROXY" in one[0].upper()]
        key = repr([os.getpid(), given, named, config and vars(config), settings])
        if key not in clients:
            clients[key] = make_client(*given, config=config, **named)
        return clients[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boto3, "client", client)
        patch.setattr(typer.testing, "_get_command", _command_line)
        yield


def compile_the_source():
    """Where Python may not write bytecode itself, each process that a test starts would compile it anew."""
    compileall.compile_dir(*tidegate.__path__, quiet=2)


def collect_garbage_seldom():
    """As the command does. Each full collection would else look through all of Airflow and GX."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(100_000, 20, 100)


def log_in_quickly(session, password):
    """Give the session's role one round of SCRAM in place of 4,096, which each new session computes."""
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), b"salt", 1)
    stored = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = (b"salt", stored, hmac.digest(salted, b"Server Key", "sha256"))
    verifier = "SCRAM-SHA-256$1:{}${}:{}".format(*(base64.b64encode(one).decode() for one in parts))
    session.execute(sql.SQL("ALTER ROLE CURRENT_USER PASSWORD {}").format(verifier))
