"""Runs in a pod, and relays to Postgres, whose reset of a TLS session would end a `kubectl port-forward`."""

import asyncio
import sys
from contextlib import suppress


async def copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    with suppress(OSError):
        writer.write_eof()


async def relay(reader, writer):
    their_reader, their_writer = await asyncio.open_connection(sys.argv[1], 5432)
    await asyncio.gather(copy(reader, their_writer), copy(their_reader, writer))
    their_writer.close()
    # A socket that is closed with bytes unread sends a reset.
    await reader.read()
    writer.close()


async def serve():
    await (await asyncio.start_server(relay, port=5432)).serve_forever()


asyncio.run(serve())
