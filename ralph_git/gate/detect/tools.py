"""What is known of programs: which of them check, which start another, and which must not run."""

import posixpath
import re
from collections.abc import Sequence
from functools import cache
from typing import Literal

Kind = Literal["build", "lint", "types", "tests"]
KINDS: tuple[Kind, ...] = ("build", "lint", "types", "tests")

_ASKS = r"(?=.* (--check\S*|--diff|--dry-run|--verify\S*|--list-different|-l|-d)( |$))"
# By language, how a command starts. A formatter counts only if it is asked for its opinion.
_TOOLS: dict[str, dict[Kind, str]] = {
    "python": {
        "tests": r"py\.?test|unittest|nose2|trial|(\S*manage\.py|django(-admin)?) test|hatch test",
        "types": r"mypy|(based)?pyright|(ty|pyrefly|pyre) check",
        "lint": rf"ruff check|(ruff format|black|isort){_ASKS}|flake8|pylint|pycodestyle|pyflakes"
        r"|bandit|codespell|lint-imports|coverage report(?=.* --fail-under)|twine check"
        r"|manage\.py (check|makemigrations(?=.* --check))",
        "build": r"build|(uv|poetry|hatch|pdm|mkdocs) build|sphinx-build",
    },
    "node": {
        "tests": r"jest|vitest(?! (bench|list|init))|_?mocha|ava|tap|tape|borp|uvu|jasmine"
        r"|karma start|(node|tsx)(?=.* --test( |$))|cypress run"
        r"|(bun|deno|ng|react-scripts|craco|playwright|vue-cli-service) test\S*",
        "types": r"(vue-)?tsc(?=.* --noEmit)|tsgo|tsd|tstyche|svelte-check|flow check|attw"
        r"|(astro|deno) check|nux[it] typecheck",
        "lint": r"eslint|oxlint|biome (check|lint|ci)|standard|xo|stylelint|knip|publint|madge"
        rf"|markdownlint\S*|(next|ng|deno) lint|(prettier|oxfmt|deno fmt){_ASKS}|dprint check",
        "build": r"(vue-)?tsc|tsup|tsdown|unbuild|obuild|rollup|webpack(?! serve)|esbuild"
        r"|(vite|next|ng|astro|nux[it]|react-scripts) build",
    },
    "rust": {
        "tests": r"cargo (test|nextest run|llvm-cov(?! (report|clean)))",
        "lint": rf"cargo clippy|cargo fmt{_ASKS}",
        "build": r"cargo (build|check|doc)",
    },
    "go": {
        "tests": r"(rich)?go test(?!.* -(bench|fuzz)[ =])|gotestsum|ginkgo",
        "lint": rf"go vet|golangci-lint run|staticcheck|revive|(gofmt|gofumpt|goimports){_ASKS}",
        "build": r"go build",
    },
    "java": {
        "tests": r"mvnw?(?!.* -D(skipTests|maven.test.skip))"
        r"(?=.* (test|verify|package|install)( |$))"
        r"|gradlew?(?!.* -x test)(?=.* \S*([tT]est|check|build)( |$))|(sbt|lein)(?=.* \+?test)",
        "lint": r"(mvnw?|gradlew?)(?=.*(:check|Check|lint|detekt))",
        "build": r"(mvnw?|gradlew?)(?=.* (compile|package|verify|install|assemble|build))",
    },
    "ruby": {
        "tests": r"rspec|cucumber|rake(?=$|.* (test|spec|default)\S*( |$))"
        r"|rails(?=.* test\S*( |$))",
        "types": r"srb tc|steep check",
        "lint": r"rubocop|standardrb|brakeman|rake rubocop",
    },
    "php": {
        "tests": r"(simple-)?phpunit|pest|paratest|artisan test",
        "types": r"phpstan|psalm",
        "lint": rf"phpcs|pint(?=.* --test)|php-cs-fixer{_ASKS}",
    },
    "elixir": {
        "tests": r"mix (test|coveralls)",
        "types": r"mix dialyzer",
        "lint": rf"mix credo|mix (format|deps\.unlock){_ASKS}",
        "build": r"mix compile",
    },
    "c": {"tests": r"ctest|meson test", "build": r"cmake(?! -E)|meson (setup|compile)|ninja"},
    "dotnet": {"tests": "dotnet test", "lint": f"dotnet format{_ASKS}", "build": "dotnet build"},
    "swift": {"tests": "swift test", "build": "swift build"},
    "dart": {"tests": "(dart|flutter) test", "lint": "(dart|flutter) analyze"},
    "zig": {"tests": "zig build test"},
    "": {"tests": r"bats|prove|bazel(isk)? test", "lint": r"shellcheck|typos|yamllint|actionlint"},
}

# These run a program from the project's environment, and the fetchers download one if need be.
LAUNCHERS = r"(uv|poetry|pdm|pipenv|hatch|rye|pixi) run|(pnpm|yarn|bundle|composer) exec"
FETCHERS = r"npx|bunx|pnpx|uvx|nlx|(pnpm|yarn) dlx|pipx run|npm exec|bun x"
_WRAPPERS = (
    r"env|cross-env|dotenvx?( run)?|time|timeout|nice|xvfb-run|exec|command|xargs|nyc|c8|php"
    r"|coverage run|python[\d.]*|(ba|da|z)?sh|source|\."
)
_TAKES_A_VALUE = re.compile(
    r"--((only-|no-)?group|extra|with\S*|python|project|directory|package|from|env-file|exclude"
    r"|include|reporter|source|omit|rcfile)|-[pXWorf]"
)

_REFUSALS = {
    "publishes or deploys": r"(npm|pnpm|yarn|bun|cargo|uv|poetry|pdm|flit|hatch|jsr|lerna|changeset"
    r"|deno|dotnet|gem|twine|mix|goreleaser)( \S+)*? (hex\.)?(publish|upload|push|release|deploy)"
    r"|(mvnw?|gradlew?|sbt|rake)(?=.* \S*(deploy|[pP]ublish|release|upload|jib|sonar))"
    r"|git( \S+)*? (push|commit|tag)|gh|semantic-release|pkg-pr-new|codecov|(php-)?coveralls"
    r"|gh-pages|mkdocs gh-deploy|vercel|netlify"
    r"|firebase deploy|(wrangler|cdk|serverless|sls|fly\w*) deploy"
    r"|kubectl|helm(?! lint)|terraform (apply|destroy)|ansible-playbook|aws|gcloud|az|heroku",
    "installs outside the project": r"sudo|apt(-get)?|apk|dnf|yum|brew|rustup|corepack"
    r"|go get|(npm|pnpm|yarn|bun)(?=.* (-\w*g|--global|global|link)( |$))|git config --global"
    r"|(mvnw?|make|ninja|cmake)(?=.* (--)?install( |$))",
    # On the branch that it compares with, it would find nothing to check.
    "checks only what differs from another branch": r"nx affected\S*|(turbo|lerna|nx|jest|vitest)"
    r"(?=.* --(affected|since|changed\w*|onlyChanged))",
    "needs a container": r"docker(-compose)?|podman|cross",
    "reaches another machine or a server": r"curl|wget|ssh|scp|rsync(?=.* \S+:)",
}
_INSTALLS_INSIDE = r"npm|pnpm|yarn|bun|composer|poetry|pdm|pipenv|husky"
_DOES_NOTHING = r"echo|printf|true|:|exit|cd|set|pwd|sleep"
_RUNS_NOTHING = {"--version", "--help", "--collect-only", "--co", "--listTests", "--no-run"}
_CHORES = (
    r"false|rm|mkdir|cp|mv|cat|touch|ls|date|grep|tee|sed|find|test|\[|rimraf|dirname|git|which"
)

# Tried in this order on the words of a task's or a script's name.
_NAMES: tuple[tuple[Kind | None, str], ...] = (
    (None, r"watch|dev|fix|update|bench\w*|fuzz\w*|serve|start|install|setup|prepare|clean|ui"),
    ("types", r"type(s|check)?|typing|tsc|mypy"),
    ("tests", r"(?!latest)\w*tests?|specs?|unit|e2e|integration|^(check|verify|validate|ci)$"),
    ("lint", r"\w*lint|check\w*|vet|style|analy[sz]e|verify|validate"),
    ("build", r"build|compile"),
)
_PUBLISHING_NAME = re.compile(r"(?i)(?<![a-z-])(publish|deploy|release|upload)(?![a-z])")


def starts_with(pattern: str, words: Sequence[str]) -> int:
    """Return how many words match, where the first is a program's name with or without a path."""
    if not words:
        return 0
    program = _program(words[0])
    match = _compiled(pattern).match(" ".join((program, *words[1:40])))
    return len(match[0].split()) if match else 0


def after(pattern: str, words: Sequence[str]) -> int:
    """Return where the command begins that a launcher starts, or 0 if this is no such launcher."""
    position = starts_with(pattern, words)
    while position and position < len(words):
        word = words[position]
        if not re.match(r"-|\w+=|\d", word):
            return position
        position += 2 if _TAKES_A_VALUE.fullmatch(word) else 1
    return 0


def unwrapped(words: Sequence[str]) -> tuple[str, ...]:
    """Return the command that does the work, as `pytest` in `uv run coverage run -m pytest`."""
    while position := after(f"{LAUNCHERS}|{FETCHERS}|{_WRAPPERS}", words):
        words = words[position:]
    return tuple(word for word in words if not word.startswith("+"))  # as in `cargo +nightly`


def identify(words: Sequence[str]) -> tuple[Kind | None, str]:
    """Return what a program checks, and its language."""
    if _RUNS_NOTHING.intersection(words):
        return None, ""
    for language, kinds in _TOOLS.items():
        for kind, pattern in kinds.items():
            if starts_with(pattern, words):
                return kind, language
    return None, ""


def refusal(words: Sequence[str]) -> str:
    """Say why a command must not be tried, or return an empty string."""
    for reason, pattern in _REFUSALS.items():
        if starts_with(pattern, words):
            return reason
    if identify(words)[0] or is_chore(words):
        return ""
    if "install" in words and not starts_with(_INSTALLS_INSIDE, words):
        return "installs outside the project"
    verbs = (word for word in words[2:] if word in ("publish", "deploy", "upload", "push"))
    names = (*map(posixpath.basename, words[:2]), *verbs)
    return refusal_of_name(" ".join(names).replace("push", "publish"))


def refusal_of_name(name: str) -> str:
    return "publishes or deploys" if _PUBLISHING_NAME.search(name.replace("-", " ")) else ""


def does_nothing(words: Sequence[str]) -> bool:
    return bool(starts_with(_DOES_NOTHING, words) or _RUNS_NOTHING.intersection(words))


def is_chore(words: Sequence[str]) -> bool:
    return does_nothing(words) or bool(starts_with(_CHORES, words))


def kind_of_name(name: str) -> Kind | None:
    words = re.findall(r"[a-z0-9]+", name.lower().removesuffix(".sh"))
    for kind, pattern in _NAMES:
        if re.search(rf"(?:^| )(?:{pattern})(?: |$)", " ".join(words)):
            return kind
    return None


def _program(word: str) -> str:
    """A variable is taken for its default, or for its own name: `${PIP:-pip}`, `$DOCKER`."""
    if match := re.fullmatch(r"\$\{\w+:?-(.*)\}|\$\((?:which|command -v) (\S+)\)", word):
        word = match[1] or match[2] or ""
    elif match := re.fullmatch(r"\$\{?(\w+?)(?:_BIN|_CMD)?\}?", word):
        return match[1].lower()
    return re.sub(r"^\$\{\w+\}", "", posixpath.basename(word)).removesuffix(".phar")


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(f"(?:{pattern})(?= |$)")
