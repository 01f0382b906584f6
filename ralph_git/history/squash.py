"""A run as one commit."""

import pygit2

from ralph_git.errors import Refusal
from ralph_git.events import Tell
from ralph_git.history import commits, refs
from ralph_git.history.repo import Repo
from ralph_git.run import Run
from ralph_git.text import one_line, plain


def squash(repo: Repo, run: Run, branch: str, subject: str, body: str, tell: Tell) -> str:
    name = refs.of_branch(branch)
    if not pygit2.reference_is_valid_name(name) or refs.target(repo, name):
        raise Refusal(f"the branch {branch} exists, or cannot.", "Name another: --branch NAME")
    base = next(map(str, repo.commit(run.first.commit).parent_ids), None)
    tree = repo.tree_of(run.tip)
    if tree == repo.tree_of(run.first.commit):
        raise Refusal(f"{run.name} changed nothing.", "Choose another run with --run.")
    message = commits.message(one_line(subject), {"Run": run.name, "Squash": run.tip}, plain(body))
    commit = commits.Signer(repo, tell).write(tree, [base], message)
    refs.move(repo, name, None, commit, "squash")
    return commit
