"""Every setting, declared once: its flag, environment variable, config key, default and help."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from ralph_git.config import types
from ralph_git.config.types import ValueType

AGENT_NAMES = ("claude", "codex", "gemini", "opencode")
TEST_FILES = (
    *("tests/", "test/", "spec/", "__tests__/", "__snapshots__/", "testdata/", "test_data/"),
    *(
        "fixtures/",
        "__fixtures__/",
        "__mocks__/",
        "golden/",
        "expected/",
        "*.snap",
        "*.golden",
        "*.ambr",
    ),
    *("test_*.py", "*_test.py", "tests.py", "test.py"),
    *("*.test.*", "*.spec.*", "*.test-d.ts", "test.js", "test.mjs", "test.ts"),
    *("*_test.go", "tests.rs", "*_test.rs", "*_tests.rs"),
    *("*Test.java", "*Tests.java", "*_spec.rb", "*_test.rb", "test_*.rb"),
    *("*Test.php", "*_test.exs", "*Tests.cs", "*.Tests/", "Tests/"),
    *("*_test.c", "*_test.cc", "*_test.cpp", "test_*.c", "test_*.cpp"),
)
RUNNER_CONFIGS = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini"),
    *("noxfile.py", "sitecustomize.py", ".coveragerc"),
    # `python -m` would run these in place of the real runner.
    *("/pytest.py", "/pytest/", "/_pytest/", "/unittest.py", "/unittest/"),
    *("jest.config.*", "vitest.config.*", "vitest.workspace.*", ".mocharc*", "ava.config.*"),
    *("playwright.config.*", "karma.conf.*", ".taprc", ".npmrc"),
    *("nextest.toml", "junit-platform.properties", "testng.xml", ".rspec"),
    *("jest.setup.*", "vitest.setup.*", "setupTests.*", ".nycrc*", ".c8rc*", ".simplecov"),
    *("ruff.toml", ".ruff.toml", "mypy.ini", ".mypy.ini", "pyrightconfig.json", ".flake8"),
    *(".pylintrc", ".eslintrc*", "eslint.config.*", ".eslintignore", ".prettierignore"),
    *("tsconfig*.json", "biome.json*", ".golangci.*", "*clippy.toml", ".rubocop*.yml"),
    *("**/.cargo/config*", "**/.mvn/maven.config", ".shellcheckrc"),
    *(".oxlintrc*", ".prettierrc*", "bunfig.toml", "turbo.json", "*rustfmt.toml", ".credo.exs"),
    *("phpunit.xml*", "phpstan*.neon*", "*phpcs.xml*"),
)


def setting(default: Any, key: str, type: ValueType, help: str) -> Any:
    return field(default=default, metadata={"key": key, "type": type, "help": help})


# fmt: off
@dataclass(frozen=True)
class Settings:
    max_iterations: int = setting(20, "loop.maxRounds", types.POSITIVE,
        "Stop after this many rounds.")
    min_iterations: int = setting(0, "loop.minRounds", types.COUNT,
        "Accept done only from this round on.")
    patience: int = setting(3, "loop.patience", types.POSITIVE,
        "Stop after this many rounds in a row that are blocked, or repeat with no progress.")
    stability_threshold: float = setting(0.87, "loop.stabilityThreshold", types.SHARE,
        "How alike two decisions must be to count as the same.")
    checkpoint_interval: int = setting(3, "loop.checkpointInterval", types.POSITIVE,
        "Rounds between checkpoints.")
    commit_subject: str = setting("ralph iter {round}: {summary}", "loop.commitSubject",
        types.SUBJECT, "Subject of a round's commit, from {round}, {summary} and {run}.")

    prompt_file: str = setting("", "goal.promptFile", types.PATH,
        "The goal's file, in place of PROMPT.md.")
    prd: str = setting("", "goal.prd", types.PATH,
        "The plan (Markdown, JSON, JSON Lines or YAML), in place of PRD.md or prd.json.")
    template: str = setting("", "goal.template", types.PATH,
        "A Jinja file that replaces the round template.")
    var: tuple[str, ...] = setting((), "goal.vars", types.ASSIGNMENTS,
        "A value for PROMPT.md.j2, PRD.md.j2 or the template.")

    verify: tuple[str, ...] = setting((), "gate.verify", types.COMMANDS,
        "A check that must exit 0. Without one, the project's own are found.")
    no_verify: bool = setting(False, "gate.noVerify", types.SWITCH,
        "Run without a check, and take the agent's promise for done.")
    verify_timeout: float = setting(900.0, "gate.verifyTimeout", types.TIMEOUT,
        "End a check after this long.")
    junit: str = setting("", "gate.junit", types.PATH,
        "The JUnit XML that a check writes, for a runner that ralph cannot read.")
    metric: str = setting("", "gate.metric", types.COMMAND,
        "A command whose last printed number must meet --target.")
    target: str = setting("", "gate.target", types.TARGET,
        "What the metric must reach, such as '>=0.95' or '<120'.")
    ratchet: bool = setting(False, "gate.ratchet", types.SWITCH,
        "Discard a round that breaks a passing test or check, or worsens the metric.")
    protect: tuple[str, ...] = setting((), "gate.protect", types.GLOBS,
        "Files that are restored if the agent changes them.")
    allow_test_edits: bool = setting(False, "gate.allowTestEdits", types.SWITCH,
        "Grant every waiver for a changed test beforehand.")
    allow_test_edits_in: tuple[str, ...] = setting((), "gate.allowTestEditsIn", types.GLOBS,
        "Grant those waivers for these files only.")
    allow_failing: tuple[str, ...] = setting((), "gate.allowFailing", types.PATTERNS,
        "Tests that may go on failing if they fail at the start: an id, a path or a glob.")
    strict: bool = setting(False, "gate.strict", types.SWITCH,
        "Make the doubts that are only notes wait for `ralph approve` too.")
    holdout: str = setting("", "gate.holdout", types.DIRECTORY,
        "Your own tests, which the agent never sees. They must pass for a run to be done.")
    test_files: tuple[str, ...] = setting(TEST_FILES, "gate.testFiles", types.GLOBS,
        "Which files are tests.")
    runner_configs: tuple[str, ...] = setting(RUNNER_CONFIGS, "gate.runnerConfigs", types.GLOBS,
        "Which files configure a test runner or a checker.")
    completion_promise: str = setting("DONE", "gate.completionPromise", types.LINE,
        "The text inside <promise> with which the agent claims to be done.")
    no_promise: bool = setting(False, "gate.noPromise", types.SWITCH,
        "Let the gate alone decide.")

    agent: str = setting("", "agent.name", types.choice(*AGENT_NAMES),
        "The agent CLI. Without it, the first of these on PATH.")
    agent_cmd: str = setting("", "agent.command", types.COMMAND,
        "Any shell command as the agent; the prompt is its standard input.")
    agent_args: tuple[str, ...] = setting((), "agent.args", types.ARGUMENTS,
        "An argument for the agent, as after --.")
    model: str = setting("", "agent.model", types.NAME,
        "The model for the rounds.")
    fallback_agent: str = setting("", "agent.fallbackAgent", types.agent_and_model(*AGENT_NAMES),
        "The agent CLI that works while the first is at a limit or overloaded, or none.")
    session: str = setting("fresh", "agent.session", types.choice("fresh", "keep"),
        "A fresh session each round, or one that is resumed.")
    plan_model: str = setting("", "agent.planModel", types.NAME,
        "A model that first turns the goal into a plan, if there is none.")
    review_model: str = setting("", "agent.reviewModel", types.NAME,
        "The model for the review, in place of the rounds' own.")
    review: bool | None = setting(None, "agent.review", types.SWITCH,
        "Have a fresh session try the finished work. It is on, except for --agent-cmd.")

    max_tokens: int = setting(5_000_000, "budget.maxTokens", types.POSITIVE,
        "Stop at this many tokens (input, cache writes and output).")
    max_cost: float = setting(0.0, "budget.maxCost", types.DOLLARS,
        "Stop at this cost in US dollars.")
    max_time: float = setting(0.0, "budget.maxTime", types.TIMEOUT,
        "Stop after this long.")
    max_wait: float = setting(21600.0, "budget.maxWait", types.DURATION,
        "Wait this long at most for a rate or usage limit.")
    round_timeout: float = setting(1800.0, "budget.roundTimeout", types.TIMEOUT,
        "End an agent session after this long.")
    idle_timeout: float = setting(900.0, "budget.idleTimeout", types.TIMEOUT,
        "End an agent session that is silent for this long.")

    sandbox: str = setting("auto", "sandbox.mode", types.choice("auto", "bwrap", "none"),
        "Confine agent and checks; auto uses bubblewrap where it works.")
    sandbox_cmd: str = setting("", "sandbox.command", types.COMMAND,
        "Another wrapper, put in front of agent and checks.")
    no_network: bool = setting(False, "sandbox.noNetwork", types.SWITCH,
        "Disable the network for checks and --agent-cmd.")
    allow_host: tuple[str, ...] = setting((), "sandbox.allowHost", types.HOSTS,
        "Allow only such hosts, and the agent's model: pypi.org, *.example.com, localhost:11434.")
    writable: tuple[str, ...] = setting((), "sandbox.writable", types.PATHS,
        "Another path that the sandbox may write.")
    hide: tuple[str, ...] = setting((), "sandbox.hide", types.PATHS,
        "Another path that the sandbox may not read.")
    pass_env: tuple[str, ...] = setting((), "sandbox.passEnv", types.VARIABLES,
        "A variable with credentials that the sandbox passes on, such as GITHUB_TOKEN.")

    enable_decision_log: bool = setting(True, "memory.enableDecisionLog", types.SWITCH,
        "Put earlier reflections and decisions into the prompt.")
    lessons: str = setting("", "memory.lessons", types.PATH,
        "Start with the constraints and ruled-out paths in this file.")
    max_archive_size: float = setting(200, "memory.maxArchiveSize", types.MEGABYTES,
        "Megabytes of archives to keep; the oldest go first.")
    archive_compress: bool = setting(True, "memory.archiveCompress", types.SWITCH,
        "Compress archives with zstd.")
    inject_at: str = setting("before_user", "context.injectAt",
        types.choice("before_user", "after_user", "system"),
        "Where the memory goes: before the goal, after it, or in the system prompt.")
    max_context_chunk: int = setting(6000, "context.maxContextChunk", types.COUNT,
        "Characters of reflections and decisions in a prompt.")

    jobs: int = setting(0, "parallel.jobs", types.WORKERS,
        "Work on up to this many tasks of the plan, or attempts, at once.")
    attempts: int = setting(1, "parallel.attempts", types.WORKERS,
        "Make this many attempts at the goal at once, and keep the first or the best.")
    scheduler: str = setting("", "parallel.scheduler", types.ADDRESS,
        "Run the tasks or attempts on this Dask cluster; none turns that off.")

    setup: str = setting("", "execution.setup", types.COMMAND,
        "Run this in each work tree, at first and whenever a manifest has changed.")
    teardown: str = setting("", "execution.teardown", types.COMMAND,
        "Run this in each work tree before it is removed.")
    copy: tuple[str, ...] = setting((), "execution.copy", types.GLOBS,
        "More untracked files to lend to the work trees, such as .env for a clean slate.")
    in_checkout: bool = setting(False, "execution.inCheckout", types.SWITCH,
        "Let the agent work in your checkout, for a project that works nowhere else.")
    service: tuple[str, ...] = setting((), "execution.service", types.COMMANDS,
        "A server for the agent and the checks, which is started anew on the code that each has.")
    notify: str = setting("", "execution.notify", types.COMMAND,
        "Run this when the run ends, with its summary as JSON on standard input.")
    auto_apply: bool = setting(False, "execution.autoApply", types.SWITCH,
        "Merge a worktree run that ends done and verified.")
    squash: bool = setting(False, "execution.squash", types.SWITCH,
        "Have `ralph apply` and --auto-apply land a run as one commit.")
    skip_if_pending: bool = setting(False, "execution.skipIfPending", types.SWITCH,
        "Start no clean slate while an unmerged one has done this goal from the same commit.")
    verify_files: bool = setting(True, "execution.verifyFiles", types.SWITCH,
        "Flag rounds that claim work and change no file.")
    dangerous_commands: tuple[str, ...] = setting(("rm -rf", "git push --force"),
        "execution.dangerousCommands", types.COMMANDS,
        "Commands that the agent must not run.")

    pr: bool = setting(False, "github.pr", types.SWITCH,
        "When the run ends, push it, and open or update its pull request.")
    trust_issue: bool = setting(False, "github.trustIssue", types.SWITCH,
        "Also give the agent what people without write access wrote on GitHub.")

    @property
    def is_reviewed(self) -> bool:
        if self.review is None:
            return bool(self.review_model) or not self.agent_cmd
        return self.review

    @property
    def hidden(self) -> tuple[str, ...]:
        """The paths that neither an agent nor a check may read."""
        return (*self.hide, self.holdout) if self.holdout else self.hide

    @property
    def is_parallel(self) -> bool:
        return self.jobs > 1 or self.attempts > 1 or bool(self.scheduler)

    @property
    def slots(self) -> int:
        """How many jobs run at once. With --attempts, --jobs is only a limit."""
        return self.jobs or self.attempts
# fmt: on


class Option(NamedTuple):
    """The declaration of one field of Settings."""

    name: str
    default: Any
    key: str
    type: ValueType
    help: str

    @property
    def has_negation(self) -> bool:
        """Whether it is a switch that is often on, by default or in a config."""
        return self.default is True or self.name in ("review", "pr", "squash")

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return "RALPH_" + self.name.upper()


OPTIONS = [Option(each.name, each.default, **each.metadata) for each in fields(Settings)]
BY_KEY = {option.key: option for option in OPTIONS}
SANDBOX_SETTINGS = [option.name for option in OPTIONS if option.key.startswith("sandbox.")]

# Values by config key. Flags, the environment, the config file and a stored run are each a layer.
Layer = dict[str, Any]


def as_layer(settings: Settings) -> Layer:
    return {option.key: getattr(settings, option.name) for option in OPTIONS}


def from_layer(layer: Layer) -> Settings:
    values: Layer = {key: tuple(v) if isinstance(v, list) else v for key, v in layer.items()}
    return Settings(**{BY_KEY[key].name: value for key, value in values.items() if key in BY_KEY})
