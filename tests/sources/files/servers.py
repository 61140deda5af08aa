"""An SFTP server and an FTPS server on loopback, each serving one folder."""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import asyncssh
import trustme
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.filesystems import AbstractedFS
from pyftpdlib.handlers import TLS_FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

LOGIN, PASSWORD = "tidegate", "s3cret-of-the-partner"


@dataclass
class Served:
    root: Path
    connection: dict = field(default_factory=dict)
    logins: list = field(default_factory=list)
    """Each password that was tried."""
    forbidden: str | None = None
    """The name of a file or folder that the login may not open."""
    on_read: Callable = lambda: None
    """Is called for each piece of a file that is sent. Where it gives True, the server hangs up."""
    keys: dict = field(default_factory=dict)

    def put(self, name, content):
        (file := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
        return file

    def check(self, path):
        if Path(path).name == self.forbidden:
            raise PermissionError(13, "Permission denied")

    def with_extra(self, **extra):
        return self.connection | {"extra": self.connection["extra"] | extra}


def _connection(kind, port, **extra):
    address = {"conn_type": kind, "host": "127.0.0.1", "port": port}
    return address | {"login": LOGIN, "password": PASSWORD, "extra": extra}


@contextmanager
def running_sftp(root):
    kinds = {"host": "ssh-ed25519", "other_host": "ecdsa-sha2-nistp256", "user": "ssh-ed25519"}
    served = Served(root, keys={name: asyncssh.generate_private_key(kind) for name, kind in kinds.items()})

    class Door(asyncssh.SSHServer):
        password_auth_supported = public_key_auth_supported = staticmethod(lambda: True)

        def validate_password(self, username, password):
            served.logins.append(password)
            return (username, password) == (LOGIN, PASSWORD)

        def validate_public_key(self, username, key):
            return key.public_data == served.keys["user"].public_data

    class Files(asyncssh.SFTPServer):
        def __init__(self, channel):
            super().__init__(channel, chroot=bytes(root))

        def map_path(self, path):
            served.check(path.decode())
            return super().map_path(path)

        def lstat(self, path):
            return Path(super().map_path(path).decode()).lstat()

        def read(self, *given):
            if served.on_read():
                self.connection.abort()
            return super().read(*given)

    async def listen():
        keys = [served.keys["host"], served.keys["other_host"]]
        return await asyncssh.listen(
            "127.0.0.1", 0, server_factory=Door, server_host_keys=keys, sftp_factory=Files
        )

    # Its end cancels the sessions' tasks, which would else complain in the midst of a later test.
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()
    server = loop.run_until_complete(listen())
    host_key = served.keys["host"].export_public_key().decode()
    served.connection = _connection("sftp", server.get_port(), host_key=host_key)
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    try:
        yield served
    finally:
        loop.call_soon_threadsafe(server.close)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        runner.close()


def _watched_files(served):
    class Files(AbstractedFS):
        def listdir(self, path):
            served.check(path)
            return super().listdir(path)

        def chdir(self, path):
            served.check(path.removesuffix("/out"))  # which may be entered, and not listed
            super().chdir(path)

        def open(self, filename, mode):
            served.check(filename)
            file = super().open(filename, mode)
            read = file.read

            def watched(size):
                if served.on_read():
                    raise ConnectionAbortedError
                return read(size)

            file.read = watched
            return file

    return Files


@contextmanager
def running_ftps(root, without=(), is_implicit=False):
    """`without` are commands that it does not know."""
    served, authority, pem = Served(root), trustme.CA(), root.with_suffix(".pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    logging.getLogger("pyftpdlib").setLevel(logging.CRITICAL)

    class Users(DummyAuthorizer):
        def validate_authentication(self, username, password, handler):
            served.logins.append(password)
            return super().validate_authentication(username, password, handler)

    class Handler(TLS_FTPHandler):
        certfile, ssl_context, authorizer, abstracted_fs = str(pem), None, Users(), _watched_files(served)
        tls_control_required = tls_data_required = True
        auth_failed_timeout = 0.01
        proto_cmds = {name: one for name, one in TLS_FTPHandler.proto_cmds.items() if name not in without}  # noqa: RUF012

        def handle(self):
            if is_implicit:
                self.secure_connection(self.ssl_context)
            else:
                super().handle()

        def handle_ssl_established(self):
            if is_implicit:
                super().handle()

    Handler.authorizer.add_user(LOGIN, PASSWORD, str(root))
    server, stopped = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop()), threading.Event()

    def serve():
        while not stopped.is_set():
            server.serve_forever(timeout=0.01, blocking=False, handle_exit=False)
        server.close_all()

    extra = {"ca_cert": authority.cert_pem.bytes().decode(), "implicit": is_implicit}
    served.connection = _connection("ftps", server.address[1], **extra)
    (thread := threading.Thread(target=serve, daemon=True)).start()
    try:
        yield served
    finally:
        stopped.set()
        thread.join()
