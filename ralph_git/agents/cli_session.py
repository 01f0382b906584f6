"""One session of one agent CLI, in the sandbox."""

from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from ralph_git.agents import guard, registry
from ralph_git.agents.adapter import Adapter, SessionOptions
from ralph_git.agents.advice import advice
from ralph_git.agents.base import SessionRequest, SessionResult
from ralph_git.agents.monitor import SessionMonitor
from ralph_git.config.settings import Settings
from ralph_git.model.session import Failure
from ralph_git.sandbox.policy import Policy, Sandbox
from ralph_git.sandbox.process import Output, Shell

_HOST_HINT = "If the sandbox refused the model's host, add that with --allow-host."


@dataclass
class SessionDirectory:
    """A scratch directory, and what --session keep carries from one round to the next."""

    path: Path
    is_kept: bool = False
    latest: Adapter | None = None


def make_adapter(
    settings: Settings,
    request: SessionRequest,
    sandbox: Sandbox,
    directory: Path,
    scratch: SessionDirectory,
) -> Adapter:
    adapter, patterns = registry.adapter_for(settings), settings.dangerous_commands
    has_own = sandbox.kind == "agents-own" and adapter.own_sandbox_covers
    options = SessionOptions(
        scratch=scratch.path,
        directory=directory,
        model=request.model,
        arguments=settings.agent_args,
        command=settings.agent_cmd,
        system_prompt=request.system_prompt,
        guard=guard.hook_command(scratch.path, patterns) if patterns else "",
        dangerous_commands=patterns,
        sandbox="ours" if sandbox.kind == "bwrap" else "own" if has_own else "none",
        top=sandbox.top,
        writable=sandbox.writable,
        read_only=request.is_read_only,
        dollars_left=request.dollars_left,
        keep=scratch.is_kept,
        resumed=scratch.latest,
    )
    return adapter(options)


def agent_policy(settings: Settings, shell: Shell) -> Policy:
    """Return what the sandbox lets a session of this agent access."""
    adapter = registry.adapter_for(settings)
    return Policy(
        network=adapter.needs_network or not settings.no_network,
        agent_paths=registry.agent_paths(settings),
        clouds=registry.provider(settings, shell.sandbox.top, shell.directory).clouds,
        may_use_keyring=adapter.may_use_keyring,
    )


def run_session(
    shell: Shell, policy: Policy, adapter: Adapter, monitor: SessionMonitor, request: SessionRequest
) -> SessionResult:
    policy = policy._replace(read_only=request.is_read_only, scratch=adapter.options.scratch)
    variables = {**request.variables, **adapter.prepare()}

    def on_output(output: Output) -> None:
        monitor.on_output(output)
        shell.report_failed_writes(output.lines, policy)

    with request.log.open("ab") as log:
        status = shell.run(
            adapter.argv(),
            policy,
            log,
            on_output,
            monitor.should_stop,
            variables,
            stdin=request.prompt,
            interrupt_first=adapter.reports_on_interrupt,
        )
    result = monitor.result(status)
    adapter.clean_up()
    if not (failure := result.failure) or failure.kind in ("budget", "interrupted"):
        return result
    causes = shell.explain(f"{failure.message}\n{monitor.stderr}", policy, failure.kind == "login")
    if shell.sandbox.allowed_hosts and not result.usage.tokens and _may_be_the_proxy(failure):
        causes.append(_HOST_HINT)
    hint = " ".join([*causes, advice(type(adapter), failure.kind)]).strip()
    return result._replace(failure=structs.replace(failure, hint=hint))


def _may_be_the_proxy(failure: Failure) -> bool:
    """A CLI reports the proxy's 403 as a failed login or a failed connection."""
    return failure.kind in ("login", "transient") and "401" not in failure.message
