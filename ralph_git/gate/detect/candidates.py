"""Making a command into a candidate for a check: what it checks, and the ways to run it here."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ralph_git.gate import shell
from ralph_git.gate.detect import environment, tools
from ralph_git.gate.detect.files import ProjectFiles, upwards
from ralph_git.gate.detect.follow import Follower, Leaf, follow
from ralph_git.gate.detect.tools import Kind
from ralph_git.model.found import Part
from ralph_git.text import relative_to

# With these, a check would never end, change files, or run only some of its tests.
_UNWANTED = {
    "runs in watch mode": re.compile(
        r"(?<=\s)(--watch(All)?(=true)?|(?<=vitest )(watch|dev))(?!\S)"
    ),
    "changes files": re.compile(r"(?<=\s)(--fix|--write(-changes)?|--unsafe|--autocorrect)(?!\S)"),
    "runs a part of the tests": re.compile(r"(?<=\s)--(shard|splits|partition)[= ]\S+"),
}
_WATCHES_BUT_IN_CI = r"(react-scripts|craco) test|vitest(?!.* (--)?run( |$))"
_WATCHES_UNLESS_TOLD = r"ng test(?!.* --(no-watch|watch=false))"
_ONLY_REPORTS = re.compile(
    r"-[qv]+|\d+|run|--(run|verbose|quiet|locked|colou?r|tb|reporter|junit|lines|check-coverage"
    r"|no-fail-fast)\S*|--?cov\S*"
)


class CheckCandidate(NamedTuple):
    name: str  # as the project has it
    ways: tuple[str, ...]  # the commands that may run it here, the likeliest first
    kind: Kind
    part: Part
    covers: frozenset[Part] = frozenset()  # whose tests it runs
    does: frozenset[tuple[str, ...]] = frozenset()  # the same for two commands that check alike
    refusal: str = ""  # why it is not tried
    pieces: "tuple[CheckCandidate, ...]" = ()  # the checks within, if it is of no use whole
    is_spare: bool = False  # it is needed only if nothing else runs the tests of its part

    def repeats(self, others: "Sequence[CheckCandidate]") -> bool:
        return bool(self.does) and self.does <= {does for each in others for does in each.does}


class Scope(NamedTuple):
    files: ProjectFiles
    directory: str  # where the checks run

    def candidate(
        self, command: str, folder: str, kind: Kind | None = None
    ) -> CheckCandidate | None:
        """Return None for a command that checks nothing. `kind` is what its source takes it for."""
        followed = follow(self.files, command, folder)
        leaves = followed.leaves
        checks = [leaf for leaf in leaves if leaf.kind]
        known = [leaf for leaf in checks if leaf.language] or checks
        kind = _kind_of(followed) or kind
        if not kind or all(tools.does_nothing(leaf.words) for leaf in leaves):
            return None
        main = next((leaf for leaf in (*known, *checks) if leaf.kind == kind), leaves[0])
        has_python = any(leaf.language == "python" for leaf in leaves)
        ways = self._ways(command, folder, "python" if has_python else main.language)
        pieces = (self._piece(leaf) for leaf in checks if leaf.is_named)
        return CheckCandidate(
            name=self.placed(command, folder),
            ways=tuple(self.placed(_once(way, leaves), folder) for way in ways),
            kind=kind,
            part=self._part(main),
            covers=frozenset(part for leaf in known for part in self._covered_by(leaf)),
            does=frozenset(map(_signature, checks)) or frozenset({(folder, command)}),
            refusal=next(filter(None, (_refusal(leaf, kind) for leaf in leaves)), ""),
            pieces=tuple(filter(None, pieces)),
        )

    def as_given(self, command: str) -> CheckCandidate:
        """Return the candidate for a command that has to stay as it is."""
        other = CheckCandidate(command, (), "tests", Part(self.directory, ""))
        found = self.candidate(command, self.directory, "tests") or other
        return found._replace(name=command, ways=(command,), pieces=())

    def placed(self, command: str, folder: str) -> str:
        if folder == self.directory:
            return command
        path = relative_to(folder, self.directory)
        return f"cd {shlex.quote(f'./{path}' if path[0] == '-' else path)} && {command}"

    def _ways(self, command: str, folder: str, language: str) -> list[str]:
        first = next(shell.calls(command, folder), None)
        if first and first.text.split() == command.split():
            return environment.ways_to_run(self.files, first, language)
        if language == "python":
            return [environment.with_python_environment(self.files, command, folder)]
        return [command]

    def _piece(self, leaf: Leaf) -> CheckCandidate | None:
        """Make a check of one program in a script, unless it needs that script's variables."""
        folder, text = leaf.call.folder, re.sub(r' "?\$@"?', "", leaf.call.text)
        for pattern in _UNWANTED.values():
            text = pattern.sub("", text)
        if tools.starts_with(_WATCHES_UNLESS_TOLD, leaf.words):
            text += " --watch=false"
        text = re.sub(r" +(?= |$)", "", text)
        stands_alone = self.files.is_folder(folder) and not re.search(r"[$`]", text)
        if leaf.refusal or not (leaf.kind and stands_alone):
            return None
        ways = self._ways(text, folder, leaf.language)
        return CheckCandidate(
            name=self.placed(text, folder),
            ways=tuple(self.placed(_once(way, [leaf]), folder) for way in ways),
            kind=leaf.kind,
            part=Part(folder, leaf.language),
            covers=frozenset(self._covered_by(leaf)),
            does=frozenset({_signature(leaf)}),
        )

    def _covered_by(self, leaf: Leaf) -> Iterator[Part]:
        if leaf.kind != "tests":
            return
        if leaf.language == "rust" and not {"--workspace", "--all"}.intersection(leaf.words):
            manifest = self.files.data(shell.joined(leaf.call.folder, "Cargo.toml"))
            if "workspace" in manifest and "package" in manifest:  # cargo then takes that alone
                return
        yield self._part(leaf)

    def _part(self, leaf: Leaf) -> Part:
        """A script may change to a folder that only it can work out."""
        folder = next(filter(self.files.is_folder, upwards(leaf.call.folder)))
        return Part(folder, leaf.language)


def _kind_of(followed: Follower) -> Kind | None:
    """Go by the most that its programs check, but take a task's word that it is a build."""
    kinds = {leaf.kind for leaf in followed.leaves}
    if followed.kind == "build" and "tests" not in kinds:
        return "build"
    return next((kind for kind in reversed(tools.KINDS) if kind in kinds), followed.kind)


def _once(command: str, leaves: Sequence[Leaf]) -> str:
    would_watch = any(tools.starts_with(_WATCHES_BUT_IN_CI, leaf.words) for leaf in leaves)
    return f"CI=true {command}" if would_watch and "CI=" not in command else command


def _refusal(leaf: Leaf, kind_of_all: Kind) -> str:
    """A build may well format what it has written."""
    if leaf.refusal or not leaf.kind or (kind_of_all == "build" and leaf.kind == "lint"):
        return leaf.refusal
    if tools.starts_with(_WATCHES_UNLESS_TOLD, leaf.words):
        return "runs in watch mode"
    return next((why for why, pattern in _UNWANTED.items() if pattern.search(leaf.call.text)), "")


def _signature(leaf: Leaf) -> tuple[str, ...]:
    program, *arguments = leaf.words
    text = " ".join(["", *arguments])
    for pattern in _UNWANTED.values():
        text = pattern.sub("", text)
    kept = sorted(word for word in text.split() if not _ONLY_REPORTS.fullmatch(word))
    return leaf.call.folder, posixpath.basename(program), *kept
