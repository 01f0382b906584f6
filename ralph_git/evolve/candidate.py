"""A candidate is a set of instruction and skill files, by their paths in a project."""

import hashlib
import json
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path

from ralph_git.errors import RalphError
from ralph_git.git import commits, notes, refs, trees
from ralph_git.git.repo import Repo
from ralph_git.memory import instructions
from ralph_git.memory.instructions import CLAUDE_SKILLS, INSTRUCTIONS, SKILLS
from ralph_git.text import join_names, relative_to

CANDIDATES = "refs/ralph/candidates/"

Candidate = dict[str, str]


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def read_candidate(directory: Path) -> Candidate:
    parts = instructions.with_defaults(instructions.read_instructions(directory))
    found = {instructions.part_file(part): f"{text}\n" for part, text in parts.items()}
    for name in instructions.read_skills(directory):
        found = with_skill(found, name, read_folder(directory / SKILLS / name))
    return found


def read_folder(folder: Path) -> dict[str, str]:
    files = (p for p in sorted(folder.rglob("*")) if p.is_file() and "__pycache__" not in p.parts)
    texts = (
        (p.relative_to(folder), p.read_bytes().decode(errors="surrogateescape")) for p in files
    )
    return {path.as_posix(): text for path, text in texts}


def skill_names(candidate: Candidate) -> list[str]:
    return sorted({path.split("/")[2] for path in candidate if path.startswith(SKILLS)})


def skill_files(candidate: Candidate, name: str) -> dict[str, str]:
    folder = f"{SKILLS}/{name}/"
    return {p.removeprefix(folder): text for p, text in candidate.items() if p.startswith(folder)}


def with_skill(candidate: Candidate, name: str, files: dict[str, str]) -> Candidate:
    """Return the candidate with this skill's files replaced. No files removes the skill."""
    folder = f"{SKILLS}/{name}/"
    others = {path: text for path, text in candidate.items() if not path.startswith(folder)}
    return others | {folder + path: text for path, text in files.items()}


def add_to_tree(repo: Repo, tree: str, directory: str, candidate: Candidate) -> str:
    """Return the tree with its instructions and skills replaced by the candidate's."""
    existing = (relative_to(path, directory) for path in trees.paths(repo, tree))
    files: dict[str, trees.File | None] = {
        path: None for path in existing if path.startswith((f"{INSTRUCTIONS}/", f"{SKILLS}/"))
    }
    files |= _as_files(repo, candidate)
    for name in skill_names(candidate):
        files[f"{CLAUDE_SKILLS}/{name}"] = trees.new_symlink(repo, _link_target(name))
    return trees.edit(repo, tree, {posixpath.join(directory, p): file for p, file in files.items()})


def adopt(directory: Path, old: Candidate, new: Candidate) -> list[str]:
    """Write the new candidate into the project, and return the paths that changed."""
    changed = sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
    now = read_candidate(directory)
    if edited := [path for path in changed if now.get(path) != old.get(path)]:
        raise RalphError(
            f"{join_names(edited)} was edited during the search, so nothing was adopted.",
            f"Take what you want from: git show {CANDIDATES}{fingerprint(new)}",
        )
    for path in changed:
        file = directory / path
        file.unlink(missing_ok=True)
        if path in new:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(new[path].encode(errors="surrogateescape"))
            file.chmod(0o755 if "/scripts/" in path else 0o644)
    for name in skill_names(dict.fromkeys(changed, "")):
        if not (link := directory / CLAUDE_SKILLS / name).exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(_link_target(name))
            changed.append(f"{CLAUDE_SKILLS}/{name}")
    return changed


def as_tree(repo: Repo, texts: Mapping[str, str]) -> str:
    return trees.edit(repo, repo.empty_tree, _as_files(repo, texts))


def record_candidate(
    repo: Repo, candidate: Candidate, parents: Sequence[Candidate], message: str, score: str
) -> str:
    """Commit a candidate on top of its parents, with its score in its note. Return the commit."""

    def write_commit() -> str:
        ids = (refs.target(repo, CANDIDATES + fingerprint(parent)) for parent in parents)
        return commits.write(repo, as_tree(repo, candidate), ids, message)

    commit = refs.ensure(repo, CANDIDATES + fingerprint(candidate), write_commit)
    lines = (notes.read(repo, notes.tip(repo), commit) or "").splitlines()
    if score not in lines:
        notes.write(repo, {commit: "\n".join([*lines, score]) + "\n"}, "score a candidate")
    return commit


def _as_files(repo: Repo, texts: Mapping[str, str]) -> dict[str, trees.File | None]:
    return {
        path: trees.new_file(repo, text.encode(errors="surrogateescape"), "/scripts/" in path)
        for path, text in texts.items()
    }


def _link_target(name: str) -> str:
    return f"../../{SKILLS}/{name}"
