"""Finding what must not be in a commit: a secret, or a file that git ignores."""

from collections.abc import Collection

from ralph_git.git import trees
from ralph_git.git.repo import Commit, Repo
from ralph_git.git.secrets import SCANNED_BYTES, Secrets, holds_credentials
from ralph_git.text import is_listed, one_line


def new_secrets(repo: Repo, secrets: Secrets, tree: str, path: str, data: bytes) -> dict[str, str]:
    """Return the secrets in a file's content that no file of a tree has, as after a rename."""
    found = secrets.find(path, data)
    return {secret: found[secret] for secret in found if not trees.has_text(repo, tree, secret)}


def describe(secrets: Secrets, found: dict[str, str]) -> str:
    secret, kind = next(iter(found.items()))
    if kind == "secret":
        return "holds a password or a key that the run was given"
    if secret in secrets.values:
        return f"holds the private value of {one_line(kind)}"
    return "holds a private key" if kind == "private-key" else f"holds a secret ({kind})"


def leak_in(repo: Repo, secrets: Secrets, ignored: Collection[str], commit: Commit) -> str:
    """Return what a commit adds that a round's snapshot would hold back, or an empty string."""
    before = repo.tree_of(commit.first_parent)
    if found := new_secrets(repo, secrets, before, "", commit.message.encode(errors="replace")):
        return f"its message {describe(secrets, found)}"
    if commit.parents[1:]:
        return ""  # its files are those of its parents
    for change in trees.changes(repo, before, commit.tree):
        if not change.new:
            continue
        path = one_line(change.path)
        if not change.old and is_listed(change.path, ignored):
            return f"it adds {path}, which git ignores"
        data = trees.content(repo, change.new)[:SCANNED_BYTES]
        if not change.old and holds_credentials(change.path, data):
            return f"it adds {path}, which looks like a secret"
        if found := new_secrets(repo, secrets, before, change.path, data):
            return f"{path} {describe(secrets, found)}"
    return ""
