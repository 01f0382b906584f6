"""The hosts of --allow-host, and which names and addresses they allow."""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

_HOST = re.compile(r"(?P<name>(\*\.)?[\w-]+(\.[\w-]+)*|\[[\da-f:.]+\])\.?(:(?P<port>\d{1,5}))?")
_EXPECTED = "one host, such as pypi.org, *.example.com or localhost:11434, with no scheme or path"
# Cloud metadata services that are not at a link-local address: of AWS, Google and Alibaba.
_METADATA = {ip_address(each) for each in ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200")}


class Host(NamedTuple):
    name: str  # in lower-case ASCII; an IPv6 address has no brackets
    port: int = 0  # 0 for any

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name

    @property
    def is_wildcard(self) -> bool:
        return self.name.startswith("*.")

    @property
    def is_localhost(self) -> bool:
        return self.name in ("localhost", "127.0.0.1", "::1")

    def covers(self, target: "Host") -> bool:
        if self.port not in (0, target.port):
            return False
        if self.is_wildcard:
            return target.name.endswith(self.name[1:]) and not _address(target.name)
        return self.name == target.name


def parse_host(text: str) -> Host:
    """Parse NAME or NAME:PORT, or raise ValueError with what was expected."""
    match = _HOST.fullmatch(text.strip().lower())
    if match and not 0 < int(match["port"] or 1) < 65536:
        raise ValueError("a port from 1 to 65535")
    if match and len(text) < 260 and not match["name"].isdigit():
        with suppress(ValueError):
            name = match["name"]
            name = str(IPv6Address(name[1:-1])) if "[" in name else name.encode("idna").decode()
            return Host(name, int(match["port"] or 0))
    raise ValueError(_EXPECTED)


def is_listed(allowed: Iterable[Host], target: Host) -> bool:
    return any(host.covers(target) for host in allowed)


def forbidden_address(allowed: Iterable[Host], target: Host, addresses: Iterable[str]) -> str:
    """Return an address that the target resolves to and may not be reached at, if there is one.

    Whoever controls a name below a wildcard could point it at this machine.
    """
    if is_listed((host for host in allowed if not host.is_wildcard), target):
        return ""
    return next(filter(_is_local, addresses), "")


def _is_local(text: str) -> bool:
    address = ip_address(text.partition("%")[0])
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    is_this_machine = address.is_loopback or address.is_unspecified
    return is_this_machine or address.is_link_local or address in _METADATA


def _address(name: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        return ip_address(name)
    return None
