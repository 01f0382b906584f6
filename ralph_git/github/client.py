"""Requests to GitHub's REST API. `gh` sends them, so that ralph never handles a token."""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from email import message_from_string
from email.message import Message
from tempfile import NamedTemporaryFile
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec

from ralph_git.errors import RalphError, Warn
from ralph_git.git.environment import clean_environment
from ralph_git.git.repo import Repo
from ralph_git.github.repository import Repository, base_repository
from ralph_git.text import one_line

T = TypeVar("T")

_TIMEOUT = 120  # seconds, for one request
_ATTEMPTS = 3
_MAX_WAIT = 60  # seconds, for a rate limit
_MAX_PAGES = 100
_NO_LOGIN = 4  # gh's exit status
_ALLOW_ESCAPES = "--allow-escape-sequences"  # a new gh needs it for a log; an old one lacks it
_PLAIN_OUTPUT = {"GH_FORCE_TTY": "", "CLICOLOR_FORCE": "", "GH_NO_UPDATE_NOTIFIER": "1"}
_LOGIN_HINT = "Run `gh auth login`, or set GH_TOKEN."
_HINTS = {
    401: _LOGIN_HINT,
    403: "Check the token's permissions. In Actions, also allow workflows to create pull requests.",
    404: "Check the number, and that `gh auth status` shows an account that can see it.",
}


class Refused(RalphError):
    """GitHub has answered with an error that a retry does not fix."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, _HINTS.get(status, "Fix that, and try again."))
        self.status = status


class Unavailable(RalphError):
    """GitHub cannot be reached now, is failing, or limits the rate."""


class _Response(NamedTuple):
    status: int
    headers: Message
    body: str

    @property
    def error(self) -> str:
        messages = re.findall(r'"message":\s*"((?:[^"\\]|\\.)*)"', self.body[:10_000])
        return f"{one_line(': '.join(messages), 400) or 'no reason given'} (HTTP {self.status})"

    @property
    def rate_limit_wait(self) -> float | None:
        """The seconds to wait, if this is a rate limit."""
        if self.status not in (403, 429):
            return None
        if (seconds := self.headers.get("retry-after", "")).isdecimal():
            return int(seconds)
        reset = self.headers.get("x-ratelimit-reset", "")
        if self.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
            return max(int(reset) - time.time(), 1)
        return _MAX_WAIT + 1 if self.status == 429 or "rate limit" in self.body else None


@dataclass(frozen=True)
class GitHub:
    """Paths start at the repository, as in "/issues/12"."""

    repository: Repository
    warn: Warn

    def get(self, path: str, type: type[T]) -> T:
        return _decode(self._request("GET", path), type)

    def get_text(self, path: str) -> str:
        return self._request("GET", path).body

    def send(self, method: str, path: str, fields: dict[str, object], type: type[T]) -> T:
        return _decode(self._request(method, path, fields), type)

    def pages(self, path: str, type: type[T], **query: str) -> Iterator[T]:
        parameters = urlencode({**query, "per_page": 100})
        for _ in range(_MAX_PAGES):
            yield _decode(response := self._request("GET", f"{path}?{parameters}"), type)
            if not (link := re.search(r'<([^>]*)>; *rel="next"', response.headers.get("link", ""))):
                return
            parameters = urlsplit(link[1]).query
        raise RalphError(
            f"{self.repository}{path} has over {_MAX_PAGES} pages.", "Give the text yourself."
        )

    def set_draft(self, node_id: str, is_draft: bool) -> None:
        """Change a pull request's state, which the REST API cannot."""
        name = "convertPullRequestToDraft" if is_draft else "markPullRequestReadyForReview"
        query = f"mutation($id: ID!) {{ {name}(input: {{pullRequestId: $id}}) {{ __typename }} }}"
        response = self._call("POST", "graphql", {"query": query, "variables": {"id": node_id}})
        if response.status != 200 or '"errors"' in response.body:
            raise Refused(response.error, response.status)

    def _request(self, method: str, path: str, fields: object = None) -> _Response:
        api = os.environ.get("GITHUB_API_URL", "").rstrip("/")
        endpoint = f"{api}/repos/{self.repository}{path}".removeprefix("/")
        response = self._call(method, endpoint, fields)
        for _ in range(1, _ATTEMPTS):
            # After a server's error, a POST may have been carried out.
            may_retry = response.status >= 500 and method != "POST"
            wait = 1 if may_retry else response.rate_limit_wait
            if wait is None or wait > _MAX_WAIT:
                break
            self.warn(f"waiting {wait:.0f}s for GitHub: {response.error}")
            time.sleep(wait)
            response = self._call(method, endpoint, fields)
        _raise_for_status(response, f"{method} {self.repository}{path.partition('?')[0]}")
        return response

    def _call(self, method: str, endpoint: str, fields: object) -> _Response:
        host = self.repository.host
        options = ["--hostname", host] if host and "GH_HOST" not in os.environ else []
        options += ["--include", "--method", method]
        with NamedTemporaryFile(buffering=0) as file:  # from a pipe, gh would send no length
            file.write(json.dumps(fields).encode())
            if fields:
                options += ["--input", file.name, "--header", "Content-Type: application/json"]
            done = _gh("api", *options, endpoint)
            if method == "GET" and _ALLOW_ESCAPES in done.stderr:
                done = _gh("api", *options, _ALLOW_ESCAPES, endpoint)
        if not (status := re.match(r"HTTP/\S+ (\d+).*\n", done.stdout)):
            if done.returncode == _NO_LOGIN:
                raise RalphError("gh is not logged in to GitHub.", _LOGIN_HINT)
            cause = one_line(done.stderr, 400)
            raise Unavailable(f"GitHub cannot be reached: {cause}", "Try again later.")
        headers, _, body = done.stdout[status.end() :].partition("\n\n")
        return _Response(int(status[1]), message_from_string(headers), body)


def connect(repo: Repo, warn: Warn) -> GitHub:
    return GitHub(base_repository(repo), warn)


def _gh(*arguments: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["gh", *arguments],
            stdin=subprocess.DEVNULL,
            env=clean_environment() | _PLAIN_OUTPUT,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT,
        )
    except FileNotFoundError:
        raise RalphError(
            "gh, GitHub's command line, is not on PATH.", "Install it: https://cli.github.com"
        ) from None
    except subprocess.TimeoutExpired:
        raise Unavailable("GitHub did not answer in time.", "Try again later.") from None


def _raise_for_status(response: _Response, request: str) -> None:
    if (wait := response.rate_limit_wait) is not None:
        reset = datetime.fromtimestamp(time.time() + wait + 59)
        raise Unavailable(
            f"GitHub's rate limit is reached: {response.error}.", f"Try again at {reset:%H:%M}."
        )
    if response.status >= 500:
        raise Unavailable(f"GitHub failed on {request}: {response.error}.", "Try again later.")
    if response.status >= 300:
        raise Refused(f"GitHub refused {request}: {response.error}.", response.status)


def _decode(response: _Response, type: type[T]) -> T:
    try:
        return msgspec.json.decode(response.body, type=type)
    except msgspec.DecodeError as error:
        raise RalphError(
            f"GitHub's answer cannot be read: {error}.", "Check GH_HOST and GITHUB_API_URL."
        ) from None
