"""Which remote gets a run's branch, and which repository has the issues and pull requests."""

import os
import re
from typing import NamedTuple

from ralph_git.errors import RalphError
from ralph_git.git import remotes
from ralph_git.git.repo import Repo

_URL = re.compile(
    r"(?:[\w+]+://(?:[^/]*@)?(?P<host>[^/:]+)(?::\d+)?/|(?:[^/@]+@)?(?P<ssh_host>[^/:]+):(?!//))"
    r"(?:.*/)?(?P<owner>[\w.-]+)/(?P<name>[\w.-]+?)(?:\.git)?/?"
)


class Repository(NamedTuple):
    host: str  # empty for gh's default
    owner: str
    name: str

    def __str__(self) -> str:
        return f"{self.owner}/{self.name}"


def push_remote(repo: Repo) -> str:
    names = remotes.names(repo)
    candidates = (repo.config("remote.pushDefault"), "origin", *(() if names[1:] else names))
    if remote := next((name for name in candidates if name in names), ""):
        return remote
    raise RalphError("there is no remote origin.", "Add it: git remote add origin URL")


def base_repository(repo: Repo) -> Repository:
    """Return the repository of GH_REPO, or of `gh repo set-default`, or of the push remote."""
    if named := os.environ.get("GH_REPO"):
        if match := re.fullmatch(r"(?:([^/]+)/)?([\w.-]+)/([\w.-]+)", named):
            return Repository(*match.groups(""))
        raise RalphError("GH_REPO names no repository.", "It takes OWNER/NAME.")
    chosen = (n for n in remotes.names(repo) if repo.config(f"remote.{n}.gh-resolved") == "base")
    remote = next(chosen, "") or push_remote(repo)
    if not (found := repository_of(repo, remote)):
        raise RalphError(
            f"the URL of {remote} names no repository on GitHub.", "Set GH_REPO=OWNER/NAME."
        )
    return found


def repository_of(repo: Repo, remote: str) -> Repository | None:
    return next(filter(None, map(parse_url, remotes.urls(repo, remote))), None)


def parse_url(url: str) -> Repository | None:
    if not (match := _URL.fullmatch(url)):
        return None
    host = match["host"] or match["ssh_host"]
    # A name without a dot, or github.com-work, is an alias in ssh's config.
    is_default = re.fullmatch(r"[^.]+|(.+\.)?github\.com(-[^.]+)?", host)
    return Repository("" if is_default else host, match["owner"], match["name"])
