"""Finding the packages of a Node workspace that the others import as a build, not as source."""

import json
import re

from ralph_git.gate.detect.files import ProjectFiles, is_within, table
from ralph_git.gate.shell import joined
from ralph_git.workspace.dependencies import script

_ENTRY_POINT = re.compile(r'"(?:\./)?(dist|build|lib|out)/')
_BUILDS = re.compile(r"\b(build|turbo|nx|tsc)\b")


def build_before_tests(files: ProjectFiles, folder: str, manager: str) -> str:
    """Return the command without which the tests would import what the person has built."""
    root = dict(files.data(joined(folder, "package.json")))
    is_workspace = "workspaces" in root or files.find(folder, "pnpm-workspace.yaml")
    if not is_workspace or _BUILDS.search(f"{script(root, 'pretest')} {script(root, 'test')}"):
        return ""
    if not _has_imported_build(files, folder):
        return ""
    if manager == "pnpm":  # all that another member depends on, in the order of their dependencies
        return "pnpm --filter '*^...' run build"
    if script(root, "build"):
        return f"{manager} run build"
    return "npm run build --workspaces --if-present" if manager == "npm" else ""


def _has_imported_build(files: ProjectFiles, root: str) -> bool:
    folders = (f for f, names in files.names.items() if "package.json" in names and f != root)
    manifests = {f: files.data(f"{f}/package.json") for f in folders if is_within(f, root)}
    kinds = ("dependencies", "devDependencies")
    needed = {name for each in manifests.values() for kind in kinds for name in table(each, kind)}
    for folder, manifest in manifests.items():
        entry_points = json.dumps([manifest.get(key) for key in ("main", "module", "exports")])
        is_built = any(
            not files.has(f"{folder}/{name}") for name in _ENTRY_POINT.findall(entry_points)
        )
        if (
            is_built
            and "build" in table(manifest, "scripts")
            and str(manifest.get("name")) in needed
        ):
            return True
    return False
