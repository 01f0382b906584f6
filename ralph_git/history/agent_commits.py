"""Taking back the commits of an agent without a sandbox, if the loop would not have made them."""

from collections.abc import Iterable

from ralph_git.git import commits, saved
from ralph_git.git.leaks import leak_in
from ralph_git.git.repo import Commit, Head, Repo
from ralph_git.model.run import Run
from ralph_git.text import without_closing_keywords
from ralph_git.workspace.head import move_head
from ralph_git.workspace.workspace import Workspace


def take_back_if_unfit(workspace: Workspace, run: Run) -> None:
    """Reset HEAD to below the agent's commits. Their files stay, and the round commits those."""
    repo, head = workspace.repo, workspace.repo.read_head()
    if not head.commit or head.commit == run.tip:
        return
    if head != Head(head.branch, head.commit):  # in the middle of a merge or the like
        return
    below = _below_agents_commits(repo, head.commit, run.tip)
    if not below or not repo.contains(below, run.tip):
        return
    own = (commit for commit in repo.walk(head.commit, below) if commits.is_agent(commit.committer))
    fault = _first_fault(workspace, own)
    if not fault:
        return
    saved.save_commit(repo, workspace.owner, head.commit)
    workspace.index.discard()
    workspace.index.read(repo.tree_of(below))
    known = [repo.tree_of(head.commit)]
    move_head(workspace.expecting(head), head.branch, head.commit, below, "take back", known)
    workspace.index.discard()
    workspace.warn(
        f"the agent made a commit that must not stay, since {fault}. The round's commit takes "
        f"its place, and it is saved: git show {head.commit[:10]}"
    )


def _below_agents_commits(repo: Repo, head: str, start: str) -> str:
    for commit in repo.first_parents(head):
        if commit.id == start or not commits.is_agent(commit.committer):
            return commit.id
    return ""


def _first_fault(workspace: Workspace, own: Iterable[Commit]) -> str:
    left_out = workspace.left_out
    for commit in own:
        if without_closing_keywords(commit.message) != commit.message:
            return "its message would close an issue"
        if leak := leak_in(workspace.repo, left_out.all_secrets, left_out.ignored_at_start, commit):
            return leak
    return ""
