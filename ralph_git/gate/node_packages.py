"""Finding the packages of a Node workspace that the others import as a build, not as source."""

import json
import re
from pathlib import Path

from ralph_git.workspace.dependencies import read_manifest, script

_ENTRY_POINT = re.compile(r'"(?:\./)?(dist|build|lib|out)/')
_BUILDS = re.compile(r"\b(build|turbo|nx|tsc)\b")


def build_before_tests(folder: Path, checkout: Path, runner: str) -> str:
    """Return the command without which the tests would import what the person has built."""
    root = read_manifest(folder)
    is_workspace = "workspaces" in root or (folder / "pnpm-workspace.yaml").exists()
    if not is_workspace or _BUILDS.search(f"{script(root, 'pretest')} {script(root, 'test')}"):
        return ""
    if not _has_imported_build(checkout):
        return ""
    if runner == "pnpm":  # all that another member depends on, in the order of their dependencies
        return "pnpm --filter '*^...' run build"
    if script(root, "build"):
        return f"{runner.split()[0]} run build"
    return "npm run build --workspaces --if-present" if runner == "npm" else ""


def _has_imported_build(root: Path) -> bool:
    files = (*root.glob("*/package.json"), *root.glob("*/*/package.json"))
    folders = (file.parent for file in files if "node_modules" not in file.relative_to(root).parts)
    manifests = {folder: read_manifest(folder) for folder in sorted(folders)}
    needed = json.dumps(
        [(m.get("dependencies"), m.get("devDependencies")) for m in manifests.values()]
    )
    for folder, manifest in manifests.items():
        entry_points = json.dumps([manifest.get(key) for key in ("main", "module", "exports")])
        is_built = any((folder / name).is_dir() for name in _ENTRY_POINT.findall(entry_points))
        if is_built and script(manifest, "build") and f'"{manifest.get("name")}":' in needed:
            return True
    return False
