"""A TCP proxy that keeps every exchange between the SDK and a 0.9 server."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass

HEADER = 256
READ = 2


@dataclass(frozen=True)
class Exchange:
    request: bytes
    reply: bytes

    def selects(self, operation: int, code: int) -> bool:
        return self.request[176] == operation and int.from_bytes(self.request[196:200], "little") == code


async def read_frame(source: asyncio.StreamReader) -> bytes:
    header = await source.readexactly(HEADER)
    return header + await source.readexactly(int.from_bytes(header[48:52], "little") - HEADER)


class Proxy:
    """Relies on the SDK's sending one request at a time on a connection."""

    def __init__(self, server: str) -> None:
        self.server = server
        self.exchanges: list[Exchange] = []
        self.lines: list[str] = []
        self.repeated_operation: int | None = None
        """The next request with this operation reaches the server twice, and the SDK gets the second reply."""

    async def start(self) -> str:
        listener = await asyncio.start_server(self.relay, "127.0.0.1", 0)
        return f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"

    async def relay(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        host, _, port = self.server.rpartition(":")
        replies, server = await asyncio.open_connection(host, port)
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError):
            while True:
                request = await read_frame(requests)
                if request[176] == self.repeated_operation:
                    self.repeated_operation = None
                    server.write(request)
                    await read_frame(replies)
                server.write(request)
                reply = await read_frame(replies)
                self.exchanges.append(Exchange(request, reply))
                client.write(reply)
        server.close()
        client.close()

    def write(self, step: str, operation: int, means: object = None, code: int = 0) -> None:
        """Keeps the latest exchange of an operation, with the values that the SDK took its reply to mean."""
        exchange = next(e for e in reversed(self.exchanges) if e.selects(operation, code))
        line = {"step": step, "request": exchange.request.hex(), "reply": exchange.reply.hex(), "means": means}
        self.lines.append(json.dumps(line, ensure_ascii=False, separators=(",", ":")) + "\n")
        print("ok", step)

    def read(self, step: str, code: int, means: object = None) -> None:
        self.write(step, READ, means, code)
