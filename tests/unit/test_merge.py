"""Merging only the contested files gives what libgit2 gives for the whole trees.

A file and a directory of one name are a conflict, which libgit2 can miss.
"""

import random

from ralph_git.git import commits, merge, trees
from ralph_git.git.repo import create_repo

PATHS = ["a", "b", "c", "a/x", "b/y", "d/e/f", "d/g", "d/e"]


def edited(rng, files):
    files = dict(files)
    for _ in range(rng.randrange(4)):
        source, target = rng.choice(sorted(files) or PATHS), rng.choice(PATHS)
        step, lines = rng.choice(["add", "delete", "edit", "move"]), list(files.get(source, ()))
        if step in ("delete", "move"):
            files.pop(source, None)
        if step == "edit" and lines:
            lines[rng.randrange(len(lines))] = f"edit {rng.random()}\n"
            files[source] = lines
        if step in ("add", "move"):
            nested = (
                p for p in files if f"{p}/".startswith(f"{target}/") or target.startswith(f"{p}/")
            )
            files = {p: files[p] for p in files.keys() - set(nested)}
            is_moved = step == "move" and lines
            files[target] = lines if is_moved else [f"{rng.random()}\n" for _ in range(20)]
    return files


def test_the_result_is_that_of_a_whole_merge(tmp_path):
    repo, rng, conflicts = create_repo(tmp_path), random.Random(1), []

    def commit(files, *parents):
        blobs = {
            path: trees.new_file(repo, "".join(lines).encode()) for path, lines in files.items()
        }
        return commits.write(repo, trees.edit(repo, repo.empty_tree, blobs), parents, "m")

    for _ in range(400):
        start = edited(rng, edited(rng, edited(rng, {})))
        base = commit(start)
        ours, theirs = (commit(edited(rng, start), base) for _ in range(2))
        whole = repo.libgit2.merge_commits(ours, theirs)
        try:
            found = merge.merge_commits(repo, ours, theirs, [base])
        except merge.MergeConflict:
            found = None
        paths = {entry.path for entry in whole}
        has_clash = any(path.startswith(f"{other}/") for path in paths for other in paths)
        is_clean = not (whole.conflicts or has_clash)
        assert found == (str(whole.write_tree(repo.libgit2)) if is_clean else None)
        conflicts.append(found is None)
    assert 20 < sum(conflicts) < 380
