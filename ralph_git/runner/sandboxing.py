"""The sandbox and the shell in which a project's agent and checks run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ralph_git.agents import registry
from ralph_git.config.load import CONFIG_FILE, load_settings
from ralph_git.config.settings import Settings
from ralph_git.errors import RalphError, Warn
from ralph_git.git import excludes, submodules
from ralph_git.git.environment import clean_environment, with_config
from ralph_git.git.repo import Repo, open_repo
from ralph_git.history.heartbeat import ran_here
from ralph_git.model.run import Run
from ralph_git.runner.project import Project
from ralph_git.sandbox import reaper
from ralph_git.sandbox.choose import choose_sandbox
from ralph_git.sandbox.credentials import GITHUB_TOKENS
from ralph_git.sandbox.denials import Denials
from ralph_git.sandbox.policy import Sandbox
from ralph_git.sandbox.process import Shell

# An agent sets these in its own shell. A session that inherits them refuses to start as nested.
_OUTER_SESSION = ("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT", "CODEX_SANDBOX")


def project_sandbox(project: Project, settings: Settings) -> Sandbox:
    """Return the sandbox for the checkout, from which that of each private tree is made."""
    model_hosts, home = _model_hosts(project, settings), project.at_home
    repo = home.repo
    protected = (
        *(repo.top / ".git", repo.common_dir, repo.hooks_dir, repo.top / ".husky"),
        *(repo.top / ".ralph", home.directory / CONFIG_FILE),
    )
    paths = registry.all_agent_paths()
    sandbox = choose_sandbox(
        settings, repo.top, protected, paths, model_hosts, _are_not_lent(repo, settings)
    )
    if sandbox.kind != "bwrap":
        return sandbox
    return replace(sandbox, hidden=(*sandbox.hidden, *_history_of_holdout(repo, settings)))


def _history_of_holdout(repo: Repo, settings: Settings) -> Iterator[Path]:
    """Yield the git directory of each other repository that the holdout lies in."""
    folders = (Path(settings.holdout), *Path(settings.holdout).parents) if settings.holdout else ()
    for folder in (folder for folder in folders if (folder / ".git").exists()):
        with suppress(RalphError):
            if not repo.common_dir.is_relative_to(other := open_repo(folder).common_dir):
                yield other


def _are_not_lent(repo: Repo, settings: Settings) -> bool:
    """Return whether --hide names only ignored files, which a private tree can go without."""
    paths = (Path(name).expanduser().resolve() for name in settings.hide)
    return not settings.in_checkout and all(
        path.is_relative_to(repo.top)
        and excludes.is_ignored(repo.top, str(path.relative_to(repo.top)))
        for path in paths
    )


def sandbox_for_checks(project: Project, settings: Settings) -> Sandbox:
    """Return a sandbox for where no agent runs, so no model needs to be reachable."""
    return project_sandbox(project, replace(settings, agent="", agent_cmd=""))


def trusted_settings(repo: Repo, run: Run) -> Settings:
    """A fetched run's journal must not choose how commands are confined here."""
    if ran_here(repo, run.name):
        return run.settings
    return load_settings(repo.top / run.latest_start.directory)


def _model_hosts(project: Project, settings: Settings) -> Iterator[str]:
    for agent in registry.with_fallback(settings) if settings.agent or settings.agent_cmd else ():
        yield from registry.provider(agent, project.repo.top, project.directory).hosts


@contextmanager
def open_shell(
    project: Project,
    sandbox: Sandbox,
    warn: Warn,
    run: Run | None = None,
    heartbeat_file: Path | None = None,
    more_variables: Mapping[str, str] = {},
) -> Iterator[Shell]:
    """Yield a shell whose processes are killed if this process dies."""
    withheld = {*_OUTER_SESSION, *(_withheld_tokens(run) if run else ())}
    variables = {k: v for k, v in clean_environment().items() if k not in withheld}
    variables = {"RALPH_SLOT": "1", **variables, **more_variables}
    if sandbox.kind == "bwrap":  # where .git is read-only, and the submodules are there already
        variables = with_config(variables, submodules.frozen_config(project.repo.top))
    denials = Denials(warn)
    with reaper.watchdog(heartbeat_file) as marker, sandbox.opened(denials.add) as opened:
        yield Shell(project.directory, opened, marker, variables, denials)


def _withheld_tokens(run: Run) -> set[str]:
    """A token that was set for the run's own use of GitHub is withheld even without a sandbox."""
    uses_github = run.first_start.issue or run.settings.pr
    return set(GITHUB_TOKENS).difference(run.settings.pass_env) if uses_github else set()


@contextmanager
def removing_mount_points(top: Path, directory: str, settings: Settings) -> Iterator[None]:
    """Afterwards, remove the empty agent settings that the sandbox created to mount read-only."""
    names = registry.project_settings_files(settings)
    folders = {top, top / directory}
    missing = [path for folder in folders for name in names if not (path := folder / name).exists()]
    try:
        yield
    finally:
        for path in missing:
            with suppress(OSError):
                remove = path.unlink if path.name == ".gitignore" else path.rmdir
                remove()
