"""A candidate is the files that guide a round, by their path in a project."""

import hashlib
import json
import posixpath
from pathlib import Path

from ralph_git import guidance
from ralph_git.errors import Refusal
from ralph_git.guidance import CLAUDE_SKILLS, INSTRUCTIONS, SKILLS
from ralph_git.history import experiments, trees
from ralph_git.history.repo import Repo
from ralph_git.text import listing

Candidate = dict[str, str]


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def present(directory: Path) -> Candidate:
    parts = guidance.with_defaults(guidance.own_instructions(directory))
    found = {guidance.part_file(part): f"{text}\n" for part, text in parts.items()}
    for name in guidance.skills(directory):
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
    """With no files, without it."""
    folder = f"{SKILLS}/{name}/"
    others = {path: text for path, text in candidate.items() if not path.startswith(folder)}
    return others | {folder + path: text for path, text in files.items()}


def put_into(repo: Repo, tree: str, directory: str, candidate: Candidate) -> str:
    """A task's tree, guided by this candidate and by nothing that the tree had."""
    had = (posixpath.relpath(f"/{path}", f"/{directory}") for path in trees.paths(repo, tree))
    files: dict[str, trees.File | None] = {
        path: None for path in had if path.startswith((f"{INSTRUCTIONS}/", f"{SKILLS}/"))
    }
    files |= experiments.as_files(repo, candidate)
    for name in skill_names(candidate):
        files[f"{CLAUDE_SKILLS}/{name}"] = experiments.as_link(repo, _from_claudes(name))
    return trees.edit(repo, tree, {posixpath.join(directory, p): file for p, file in files.items()})


def adopt(directory: Path, old: Candidate, new: Candidate) -> list[str]:
    """Write what differs into the project. The old candidate is a commit, so nothing is lost."""
    changed = sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
    now = present(directory)
    if edited := [path for path in changed if now.get(path) != old.get(path)]:
        raise Refusal(
            f"{listing(edited)} was edited during the search, so nothing was adopted.",
            f"Take what you want from: git show {experiments.CANDIDATES}{fingerprint(new)}",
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
            link.symlink_to(_from_claudes(name))
            changed.append(f"{CLAUDE_SKILLS}/{name}")
    return changed


def _from_claudes(name: str) -> str:
    return f"../../{SKILLS}/{name}"
