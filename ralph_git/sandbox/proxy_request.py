"""The head of a request to an HTTP proxy."""

import base64
import re
from typing import NamedTuple
from urllib.parse import SplitResult, unquote

from ralph_git.hosts import Host, parse_host

_REQUEST_LINE = re.compile(r"CONNECT (\S+:\d+) HTTP/1\.[01]|([A-Z]+) http://([^/?\s]+)(\S*) (\S+)")
# A folded line, or a space before the colon, could be read as another header further on.
_HEADER = re.compile(r"[!-9;-~]+:[^\r\n]*")
_OWN_HEADERS = ("host:", "connection:", "proxy-connection:", "proxy-authorization:")


class Request(NamedTuple):
    target: Host
    method: str = "CONNECT"
    rest: str = ""  # of a plain HTTP request: its head, from the path on
    body_bytes: int | None = 0  # None if it comes in chunks

    def head(self, upstream: SplitResult | None) -> bytes:
        """Return what to send first, to the target or to another proxy."""
        if self.method != "CONNECT":
            text = f"{self.method} {f'http://{self.target}' if upstream else ''}{self.rest}"
        elif upstream:
            text = f"CONNECT {self.target} HTTP/1.1\r\nHost: {self.target}\r\n"
        else:
            return b""
        if upstream and upstream.username:
            login = f"{unquote(upstream.username)}:{unquote(upstream.password or '')}"
            text += f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}\r\n"
        return f"{text}\r\n".encode("latin-1")


def parse_request(head: bytes) -> Request:
    """Parse the head of a request to a proxy, or raise ValueError."""
    line, *headers = head.decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
    match = _REQUEST_LINE.fullmatch(line)
    if not match or not all(map(_HEADER.fullmatch, headers)):
        raise ValueError("a malformed request line or header")
    if (host := parse_host(match[1] or match[3])).is_wildcard:
        raise ValueError("a wildcard for a host")
    if match[1]:
        return Request(host)
    kept = [header for header in headers if not header.lower().startswith(_OWN_HEADERS)]
    connection = "upgrade" if any(h.lower().startswith("upgrade:") for h in kept) else "close"
    first = f"/{match[4].removeprefix('/')} {match[5]}"
    lines = (first, f"Host: {host}", f"Connection: {connection}", *kept, "")
    target = host._replace(port=host.port or 80)
    return Request(target, match[2], "\r\n".join(lines), _body_bytes(kept))


def _body_bytes(headers: list[str]) -> int | None:
    fields = [header.lower().split(":", 1) for header in headers]
    lengths = [value.strip(" \t") for name, value in fields if name == "content-length"] or ["0"]
    if lengths[1:] or not re.fullmatch("[0-9]{1,18}", lengths[0]):
        raise ValueError("an ambiguous Content-Length header")
    return None if any(name == "transfer-encoding" for name, _ in fields) else int(lengths[0])
