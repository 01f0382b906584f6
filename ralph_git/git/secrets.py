"""Recognising secrets: tokens and keys by Gitleaks' rules, and credential stores by their names."""

import math
import os
import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

SCANNED_BYTES = 1_000_000  # of each file
_MIN_FRAGMENT, _MAX_FRAGMENT = 6, 200  # characters

ENV_FILE = r"\.envrc|[^/]*\.env|\.env\.[^/]+"
# Any password can be in these files, so no rule for content would be enough.
_STORE = re.compile(
    rf"(^|/)({ENV_FILE}|\.netrc|\.pgpass|\.pypirc|\.git-credentials"
    r"|\.(aws|gem|cargo)/credentials(\.toml)?|\.kube/config|\.docker/config\.json"
    r"|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|[^/]+\.(p12|pfx|ppk|jks|keystore))$",
    re.IGNORECASE,
)
_OFTEN_SHARED = re.compile(r"(^|/)\.env(rc|\.(test|testing|ci|dev|development))$")
_NAMES_A_SECRET = re.compile(rb"(?i)pass|secret|token|key|auth|hook|dsn|@")
_SAMPLE = re.compile(r"\b(example|sample|template|dist|defaults)\b[^/]*$", re.IGNORECASE)
# These match identifiers and test data so often that they would hold back ordinary work.
_SKIPPED = re.compile(r"generic-api-key|jwt.*|curl-.*|.*-id|.*-pub(lic)?-.*")
_OWN_RULES = r"""
[[rules]]
id = "registry-token"
path = '(^|/)\.(npmrc|yarnrc(\.yml)?)$'
regex = '(?i)(?:_auth|_authToken|_password|npmAuthToken|npmAuthIdent)"?[ \t]*[=:][ \t]*"?([^\s"]+)'
keywords = ["_auth", "_password", "npmauth"]
allowlists = [{regexes = ['^\$']}]

[[rules]]
id = "aws-secret-key"
regex = '(?im)^[ \t]*(?:export )?aws_secret_access_key[ \t]*[=:][ \t]*"?([\w/+]{40})\b'
keywords = ["aws_secret_access_key"]
allowlists = [{regexes = ['EXAMPLE']}]

[[rules]]
id = "url-password"
regex = '://[^\s/:@]*:([\w.~!*+=-]{12,})@'
keywords = ["://"]
entropy = 3.5
allowlists = [{stopwords = ["pass", "secret", "example", "test", "token", "change"]}]

[[rules]]
id = "private-key"
regex = '(?m)^[ \t]*(-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----\r?\n[ \t]*[\w+/=]+)'
keywords = ["-----begin"]
"""


class Allowlist(msgspec.Struct, frozen=True, rename="camel"):
    paths: tuple[str, ...] = ()
    regexes: tuple[str, ...] = ()
    regex_target: str = "secret"
    stopwords: tuple[str, ...] = ()


class SecretRule(msgspec.Struct, frozen=True, rename="camel"):
    """A rule in Gitleaks' format."""

    id: str
    regex: str = ""
    path: str = ""
    keywords: tuple[str, ...] = ()
    secret_group: int = 0
    entropy: float = 0.0
    allowlists: tuple[Allowlist, ...] = ()


@dataclass
class Secrets:
    """All that the rules find, and some known values."""

    values: dict[str, str] = field(default_factory=dict)  # each with the name of its variable
    is_public: Callable[[str], bool] = lambda _value: False

    def find(self, path: str, data: bytes) -> dict[str, str]:
        """Return each secret in a file's content, with its rule's id or its variable's name."""
        present = (value for value in self.values if os.fsencode(value) in data)
        known = {value: self.values[value] for value in present if not self.is_public(value)}
        return find_secrets(path, data) | known

    def redact(self, text: str) -> str:
        found = self.find("", text.encode(errors="replace"))
        text = replace_secrets(text, found)
        if "..." in text or "…" in text:
            for secret, name in (self.values | found).items():
                text = replace_fragments(text, secret, f"[{name}]", self.is_public)
        return text


def replace_secrets(text: str, found: Mapping[str, str]) -> str:
    for secret in sorted(found, key=len, reverse=True):  # one may be a part of another
        text = text.replace(secret, f"[{found[secret]}]")
    return text


def replace_fragments(
    text: str, whole: str, stand_in: str, is_public: Callable[[str], bool] = lambda _value: False
) -> str:
    """Replace the start and the end that are left where pytest or ralph has shortened a value."""
    has_fragment = whole[:_MIN_FRAGMENT] in text or whole[-_MIN_FRAGMENT:] in text
    if not has_fragment or is_public(whole):
        return text
    for length in range(min(len(whole) - 1, _MAX_FRAGMENT), _MIN_FRAGMENT - 1, -1):
        text = text.replace(f"{whole[:length]}...", f"{stand_in}...")
        text = text.replace(f"{whole[:length]}…", f"{stand_in}…")
        text = text.replace(f"...{whole[-length:]}", f"...{stand_in}")
    return text


def is_credential_store(path: str) -> bool:
    return bool(_STORE.search(path)) and not _SAMPLE.search(path)


def holds_credentials(path: str, data: bytes) -> bool:
    """Projects commit an .envrc or an .env.test that names no secret."""
    is_often_shared = _OFTEN_SHARED.search(path) and not _NAMES_A_SECRET.search(data)
    return is_credential_store(path) and not is_often_shared


def find_secrets(path: str, data: bytes) -> dict[str, str]:
    """Return each secret in a file's content, with the id of the rule that found it."""
    if b"\0" in data:
        return {}
    text, name = data.decode("utf-8-sig", "replace"), path.encode(errors="replace").decode()
    lower = text.lower()
    relevant = (rule for keyword, group in rules().items() if keyword in lower for rule in group)
    return {
        secret: rule.id for rule in dict.fromkeys(relevant) for secret in _matches(rule, name, text)
    }


@cache
def rules() -> dict[str, list[SecretRule]]:
    """Return the rules by keyword. A rule applies only to a file that has one of its keywords."""
    config = tomllib.loads((Path(__file__).parent / "gitleaks/gitleaks.toml").read_text("utf-8"))
    every = [*config["rules"], *tomllib.loads(_OWN_RULES)["rules"]]
    for rule in every:
        rule.setdefault("allowlists", []).append(config["allowlist"])
    by_keyword = defaultdict(list)
    for rule in msgspec.convert(every, list[SecretRule]):
        for keyword in rule.keywords if rule.regex and not _SKIPPED.fullmatch(rule.id) else ():
            by_keyword[keyword].append(rule)
    return by_keyword


def _matches(rule: SecretRule, path: str, text: str) -> Iterator[str]:
    for match in _compiled(rule.regex).finditer(text) if _compiled(rule.path).search(path) else ():
        secret = match[rule.secret_group] if rule.secret_group else _first_group(match)
        end = text.find("\n", match.end() - 1)
        line = text[text.rfind("\n", 0, match.start()) + 1 : end if end >= 0 else None]
        targets = {"secret": secret, "match": match[0], "line": line}
        is_allowed = any(_allows(allowlist, path, targets) for allowlist in rule.allowlists)
        if _entropy(secret) > rule.entropy and not is_allowed and "gitleaks:allow" not in line:
            yield secret


def _first_group(match: re.Match[str]) -> str:
    return next(filter(None, match.groups()), match[0])


def _allows(allowlist: Allowlist, path: str, targets: dict[str, str]) -> bool:
    return (
        any(_compiled(regex).search(path) for regex in allowlist.paths)
        or any(_compiled(r).search(targets[allowlist.regex_target]) for r in allowlist.regexes)
        or any(word in targets["secret"].lower() for word in allowlist.stopwords)
    )


def _entropy(text: str) -> float:
    shares = (count / len(text) for count in Counter(text).values())
    return -sum(share * math.log2(share) for share in shares)


@cache
def _compiled(regex: str) -> Any:
    """Compile with RE2, whose syntax the rules use, and which takes linear time on any file."""
    import re2

    return re2.compile(regex)
