"""An HTTP proxy that connects only to allowed hosts. It reads a request's head, and no more."""

import asyncio
import re
import socket
import threading
from asyncio import StreamReader, StreamWriter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from urllib.parse import SplitResult, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from ralph_git.hosts import Host, forbidden_address, is_listed
from ralph_git.sandbox.diagnosis import allow_host
from ralph_git.sandbox.proxy_request import Request, parse_request

MAX_HEAD_BYTES = 65_536
MAX_CONNECTIONS = 256  # each takes two of this process's file descriptors
_TIMEOUT = 30.0  # seconds for a request's head, and for a connection
_HALF_CLOSED_TIMEOUT = 300.0  # seconds
_CHUNK_BYTES = 65_536

_Stream = tuple[StreamReader, StreamWriter]
_Handler = Callable[[StreamReader, StreamWriter], Awaitable[None]]


class ProxyError(Exception):
    """Its arguments are the reply's status and text."""


class Proxy:
    def __init__(
        self, allowed: Sequence[Host], on_refusal: Callable[[str], None], proxies: Mapping[str, str]
    ) -> None:
        """`proxies` are this machine's own, by scheme, as urllib reads them."""
        self._allowed, self._on_refusal, self._proxies = allowed, on_refusal, proxies
        self._connections = 0

    @contextmanager
    def serving(
        self, listener: socket.socket, ports: Mapping[socket.socket, Host]
    ) -> Iterator[None]:
        """Serve in a thread. Each socket in `ports` leads straight to its host."""
        handlers: dict[socket.socket, _Handler] = {listener: self._proxy}
        handlers |= {each: partial(self._forward, host) for each, host in ports.items()}
        loop, ended = asyncio.new_event_loop(), asyncio.Event()
        loop.set_exception_handler(lambda _loop, _context: None)  # a peer's fault ends one stream

        def serve() -> None:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(self._serve(handlers, ended))

        (thread := threading.Thread(target=serve, daemon=True)).start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(ended.set)
            thread.join(1)  # a lookup of a name cannot be cancelled

    async def _serve(self, handlers: Mapping[socket.socket, _Handler], end: asyncio.Event) -> None:
        servers = [
            await asyncio.start_server(partial(self._accept, each), sock=sock, limit=MAX_HEAD_BYTES)
            for sock, each in handlers.items()
        ]
        await end.wait()
        for server in servers:
            server.close()

    async def _accept(self, handler: _Handler, reader: StreamReader, writer: StreamWriter) -> None:
        self._connections += 1
        try:
            if self._connections > MAX_CONNECTIONS:
                raise ProxyError("503 Service Unavailable", "Too many connections.")
            await handler(reader, writer)
        except ProxyError as error:
            status, text = error.args
            head = f"HTTP/1.1 {status}\r\nContent-Length: {len(text) + 1}\r\nConnection: close"
            writer.write(f"{head}\r\n\r\n{text}\n".encode("ascii", "replace"))
        finally:
            self._connections -= 1
            writer.close()

    async def _proxy(self, reader: StreamReader, writer: StreamWriter) -> None:
        request = await _read_request(reader)
        target, upstream = request.target, self._upstream(request)
        addresses = await self._allowed_addresses(target)
        if upstream:
            remote = await self._connect_to(upstream)
            await _through_proxy(upstream, remote, request, (reader, writer))
            return
        remote = await _connect(addresses, target.port)  # no second lookup, which could differ
        remote[1].write(request.head(None))
        if request.method == "CONNECT":
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await _relay((reader, writer), remote)

    async def _forward(self, host: Host, reader: StreamReader, writer: StreamWriter) -> None:
        with suppress(ProxyError):  # the protocol may not be HTTP
            await _relay((reader, writer), await _connect([host.name], host.port))

    async def _allowed_addresses(self, target: Host) -> list[str]:
        if not is_listed(self._allowed, target):
            raise self._refusal(target, "")
        addresses = []
        with suppress(OSError):  # behind another proxy, only that one may know the name
            lookup = asyncio.get_running_loop().getaddrinfo
            addresses = [str(each[4][0]) for each in await lookup(*target, type=socket.SOCK_STREAM)]
        if address := forbidden_address(self._allowed, target, addresses):
            raise self._refusal(target, f", which a wildcard allows but which is at {address}")
        return addresses

    async def _connect_to(self, upstream: SplitResult) -> _Stream:
        name, port = upstream.hostname or "", upstream.port or 80
        try:
            return await _connect([name], port)
        except ProxyError:
            self._on_refusal(f"Your own proxy, {name}:{port}, cannot be reached. See HTTPS_PROXY.")
            raise

    def _refusal(self, target: Host, reason: str) -> ProxyError:
        name = Host(target.name) if target.port in (80, 443) and not reason else target
        self._on_refusal(text := allow_host(name, reason))
        return ProxyError("403 Forbidden", text)

    def _upstream(self, request: Request) -> SplitResult | None:
        url = self._proxies.get("https" if request.method == "CONNECT" else "http")
        target = request.target
        if not url or target.is_localhost or proxy_bypass_environment(str(target), self._proxies):
            return None
        return urlsplit(url if "//" in url else f"http://{url}")


async def _read_request(reader: StreamReader) -> Request:
    try:
        return parse_request(await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _TIMEOUT))
    except asyncio.LimitOverrunError:
        raise ProxyError("431 Request Header Fields Too Large", "The head is too long.") from None
    except (ValueError, EOFError, TimeoutError):
        raise ProxyError("400 Bad Request", "Expected CONNECT, or an http:// URL.") from None


async def _through_proxy(
    upstream: SplitResult, remote: _Stream, request: Request, client: _Stream
) -> None:
    """Pass on this one request. That proxy would take any more bytes for an unchecked one."""
    reader, writer = remote
    with closing(writer):
        if request.body_bytes is None:
            raise ProxyError("411 Length Required", "Give a Content-Length.")
        writer.write(request.head(upstream))
        if request.method != "CONNECT":
            left = request.body_bytes
            while left > 0 and (data := await client[0].read(min(left, _CHUNK_BYTES))):
                writer.write(data)
                await writer.drain()
                left -= len(data)
            await _copy(reader, client[1])
            return
        client[1].write(reply := await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _TIMEOUT))
        if re.match(rb"\S+ 2", reply):
            await _relay(client, (reader, writer))


async def _connect(addresses: Sequence[str], port: int) -> _Stream:
    for address in addresses:
        with suppress(OSError):
            timeout = max(_TIMEOUT / len(addresses), 5)
            return await asyncio.wait_for(asyncio.open_connection(address, port), timeout)
    raise ProxyError("502 Bad Gateway", "The host is allowed, but cannot be reached.")


async def _relay(client: _Stream, remote: _Stream) -> None:
    """Copy both ways, until both sides have finished or one has failed."""
    ways = ((client[0], remote[1]), (remote[0], client[1]))
    copies = [asyncio.create_task(_copy(*way)) for way in ways]
    with closing(remote[1]), suppress(OSError):
        await asyncio.wait(copies, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait_for(asyncio.gather(*copies), _HALF_CLOSED_TIMEOUT)


async def _copy(reader: StreamReader, writer: StreamWriter) -> None:
    while data := await reader.read(_CHUNK_BYTES):
        writer.write(data)
        await writer.drain()
    writer.write_eof()
