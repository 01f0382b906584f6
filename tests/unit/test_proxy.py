"""The rules for hosts as pure functions, and the proxy against servers on loopback."""

import socket
from contextlib import ExitStack, contextmanager, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ralph_git.hosts import Host, forbidden_address, is_listed, parse_host
from ralph_git.sandbox import proxy
from ralph_git.sandbox.proxy import Proxy
from ralph_git.sandbox.proxy_request import parse_request

ALLOWED = list(map(parse_host, ["PyPI.org.", "*.example.com", "db.example.com:5432", "*.0.0.1"]))


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        *(
            (t, True)
            for t in ("pypi.org:443", "PYPI.ORG.:80", "a.example.com:1", "a.b.example.com:1")
        ),
        *((t, False) for t in ("example.com:443", "badexample.com:443", "a.pypi.org:443")),
        *((t, False) for t in ("pypi.org.other.test:443", "127.0.0.1:80", "[::1]:80")),
    ],
)
def test_which_names_are_listed(target, expected):
    assert is_listed(ALLOWED, parse_host(target)) == expected


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.9.9.9", "::1", "0.0.0.0", "::", "169.254.169.254", "fe80::1%eth0"),
        *("::ffff:127.0.0.1", "::ffff:169.254.1.1", "fd00:ec2::254"),
    ],
)
def test_only_an_exact_name_may_lead_to_a_local_address(address):
    addresses = ["192.0.2.1", address]
    assert forbidden_address(ALLOWED, Host("a.example.com", 443), addresses) == address
    assert forbidden_address(ALLOWED, Host("db.example.com", 80), addresses) == address
    assert not forbidden_address(ALLOWED, Host("db.example.com", 5432), addresses)


def test_a_wildcard_may_lead_to_a_private_network():
    assert not forbidden_address(ALLOWED, Host("a.example.com", 443), ["10.0.0.1", "2001:db8::1"])


@given(st.sampled_from([b"", b"CONNECT ", b"GET http://", b"GET http://a"]), st.binary(), st.text())
def test_any_request_is_parsed_or_refused(start, data, text):
    with suppress(ValueError):
        head = start + data + text.encode(errors="replace") + b":1 HTTP/1.1\r\n\r\n"
        target = parse_request(head).target
        assert parse_host(str(target)) == target and str(target).isascii()


@contextmanager
def proxy_to_a_server(has_upstream=False):
    """Yields a way to send to the proxy, the one allowed server, and the refusals."""
    with ExitStack() as stack:
        server, listener = (
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in "ab"
        )
        server.settimeout(20)
        own, address, refusals = Host(*server.getsockname()), listener.getsockname(), []
        allowed, upstream = own, {}
        if has_upstream:  # which is asked for the name, so that no lookup is needed
            allowed, upstream = (
                Host("192.0.2.1"),
                dict.fromkeys(("http", "https"), f"http://me:a%40b@{own}"),
            )
        stack.enter_context(Proxy([allowed], refusals.append, upstream).serving(listener, {}))

        def send(text):
            client = stack.enter_context(socket.create_connection(address, 20))
            client.sendall(text.replace("SERVER", str(own)).encode())
            return client

        yield send, lambda: stack.enter_context(server.accept()[0]), refusals


def test_a_tunnel_passes_each_piece_on_at_once_and_survives_a_half_close():
    with proxy_to_a_server() as (send, accept, _):
        client, server = send("CONNECT SERVER HTTP/1.1\r\n\r\nearly"), accept()
        assert client.recv(99).startswith(b"HTTP/1.1 200") and server.recv(99) == b"early"
        client.shutdown(socket.SHUT_WR)
        assert server.recv(99) == b""
        for piece in (b"one", b"two"):
            server.sendall(piece)
            assert client.recv(99) == piece


def test_a_plain_request_goes_to_the_host_of_its_url():
    with proxy_to_a_server() as (send, accept, _):
        send(
            "GET http://SERVER?q HTTP/1.1\r\nhost: other\r\nProxy-Authorization: x\r\nA: b\r\n\r\n"
        )
        head = accept().recv(999).decode()
    assert head.startswith("GET /?q HTTP/1.1\r\nHost: 127.0.0.1:") and "other" not in head
    assert head.endswith("\r\nConnection: close\r\nA: b\r\n\r\n")


def test_this_machines_own_proxy_is_used():
    with proxy_to_a_server(has_upstream=True) as (send, accept, _):
        client, upstream = send("CONNECT 192.0.2.1:443 HTTP/1.1\r\n\r\nhello"), accept()
        head = upstream.recv(999)
        assert head.startswith(b"CONNECT 192.0.2.1:443 ") and b"Basic bWU6YUBi\r\n" in head
        upstream.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 200" and upstream.recv(99) == b"hello"


@pytest.mark.parametrize("first", ["CONNECT 192.0.2.1:443", "GET http://192.0.2.1/"])
def test_that_proxy_gets_no_second_request_unchecked(first):
    with proxy_to_a_server(has_upstream=True) as (send, accept, _):
        send(f"{first} HTTP/1.1\r\n\r\nCONNECT other.test:443 HTTP/1.1\r\n\r\n")
        upstream = accept()
        upstream.sendall(b"HTTP/1.1 502 No\r\n\r\n")
        upstream.shutdown(socket.SHUT_WR)
        received = upstream.makefile("rb").read()
    assert received.startswith(first[:13].encode()) and b"other" not in received


@pytest.mark.parametrize(
    ("head", "status"),
    [
        ("CONNECT other.test:443 HTTP/1.1", 403),
        ("GET http://other.test/ HTTP/1.1\r\nHost: SERVER", 403),
        ("GET http://SERVER@other.test/ HTTP/1.1", 400),
        ("GET / HTTP/1.1\r\nHost: SERVER", 400),
        ("CONNECT SERVER HTTP/1.1\r\nA: " + "x" * proxy.MAX_HEAD_BYTES, 431),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_its_status(head, status):
    with proxy_to_a_server() as (send, _, refusals):
        assert send(f"{head}\r\n\r\n").recv(12) == b"HTTP/1.1 %d" % status
    expected = ["The sandbox refused the host other.test. To allow it: --allow-host other.test"]
    assert refusals == expected * (status == 403)


def test_connections_are_limited(monkeypatch):
    monkeypatch.setattr(proxy, "MAX_CONNECTIONS", 2)
    with proxy_to_a_server() as (send, _, _):
        replies = [send("CONNECT SERVER HTTP/1.1\r\n\r\n").recv(12) for _ in range(3)]
    assert replies == [b"HTTP/1.1 200", b"HTTP/1.1 200", b"HTTP/1.1 503"]
