"""Taking back the commits of an agent without a sandbox, if the loop would not have made them."""

from itertools import takewhile

from ralph_git.git import commits, saved
from ralph_git.git.head import move_head
from ralph_git.git.leaks import leak_in
from ralph_git.git.repo import Commit, Head
from ralph_git.git.workspace import Workspace
from ralph_git.model.run import Run
from ralph_git.text import without_closing_keywords


def take_back_if_unfit(workspace: Workspace, run: Run) -> None:
    """Reset HEAD to below the agent's commits. Their files stay, and the round commits those."""
    repo, head = workspace.repo, workspace.repo.read_head()
    if not head.commit or head.commit == run.tip or head != Head(head.branch, head.commit):
        return

    def is_agents(commit: Commit) -> bool:
        return commit.id != run.tip and commits.is_agent(commit.committer)

    own = list(takewhile(is_agents, repo.first_parents(head.commit)))
    below = own[-1].first_parent if own else None
    if not (below and repo.contains(below, run.tip)):
        return
    if not (fault := next(filter(None, (_fault(workspace, commit) for commit in own)), "")):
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


def _fault(workspace: Workspace, commit: Commit) -> str:
    if without_closing_keywords(commit.message) != commit.message:
        return "its message would close an issue"
    return leak_in(workspace.repo, workspace.secrets, workspace.left_out.ignored_at_start, commit)
