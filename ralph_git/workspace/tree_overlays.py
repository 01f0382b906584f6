"""The overlays of one work tree: the large directories that it is lent without a copy."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ralph_git.errors import StorageError
from ralph_git.git import disk, worktrees
from ralph_git.git.repo import Repo
from ralph_git.sandbox.overlays import Namespace, Overlay, open_namespace
from ralph_git.sandbox.toolchains import shared_directories
from ralph_git.workspace import lending
from ralph_git.workspace.ledger import Ledger, overlay_changes, stamp
from ralph_git.workspace.site import Site


class TreeOverlays(NamedTuple):
    checkout: Path
    repo: Repo
    ledger: Ledger
    namespace: Namespace | None = None  # None if there are no overlays
    caches: tuple[Path, ...] = ()  # outside of the tree; each is covered where it is

    @property
    def files(self) -> Path:
        """The top of the tree, as this process has to name it to see them."""
        return Path(f"{self.namespace.root}/{self.repo.top}") if self.namespace else self.repo.top

    @property
    def has_lost_one(self) -> bool:
        """Whether the person has removed an original, as `git clean -x` does."""
        return not all((self.checkout / path).is_dir() for path in self.ledger.overlays)

    def mount(self, without_changes: bool = False) -> None:
        """Mount them anew, since a mount misses it if the person installs again.

        No process may be using them. What a set-up has written is never dropped.
        """
        if self.namespace and not self.try_to_mount(self.namespace, without_changes):
            raise StorageError(f"the overlays of {self.repo.top} cannot be mounted again.")

    def keep_changes(self) -> None:
        """Record what has been written so far, as the set-up's."""
        self.ledger.stamps.update(self._changes())

    def try_to_mount(self, namespace: Namespace, without_changes: bool = False) -> bool:
        if not namespace.mount([]):
            return False
        self.remove_mount_points()
        for path in self._changes().keys() - self.ledger.stamps.keys() if without_changes else ():
            disk.remove(overlay_changes(self.repo) / path)
        paths = filter(self._can_mount, self.ledger.overlays)
        overlays = [self._overlay(path, number) for number, path in enumerate(paths)]
        covers = [self._cover(path, number) for number, path in enumerate(self.caches)]
        return namespace.mount([*overlays, *covers])

    def remove_mount_points(self) -> None:
        for path in self.ledger.overlays:
            if not disk.has_link_above(self.repo.top, path):
                with suppress(OSError):
                    (self.repo.top / path).rmdir()

    def _changes(self) -> dict[str, str]:
        changes, roots = overlay_changes(self.repo), self.ledger.overlays_of_data(self.checkout)
        return {path: stamp(status) for root in roots for path, status in disk.walk(changes, root)}

    def _can_mount(self, path: str) -> bool:
        return (self.checkout / path).is_dir() and lending.make_parents(self.repo.top, f"{path}/")

    def _overlay(self, path: str, number: int) -> Overlay:
        work = worktrees.side_directory(self.repo.top) / "work" / str(number)
        changes = overlay_changes(self.repo) / path
        disk.remove(work)
        for directory in (changes, work):
            directory.mkdir(parents=True, exist_ok=True)
        return Overlay(self.checkout / path, changes, work, self.repo.top / path)

    def _cover(self, path: Path, number: int) -> Overlay:
        own = worktrees.side_directory(self.repo.top) / "covers" / str(number)
        disk.remove(own / "work")
        for name in ("changes", "work"):
            (own / name).mkdir(parents=True, exist_ok=True)
        return Overlay(path, own / "changes", own / "work", path)


@contextmanager
def open_overlays(site: Site, repo: Repo, ledger: Ledger) -> Iterator[TreeOverlays]:
    """Mount the ledger's overlays. Where that cannot be done, they become copies."""
    caches = tuple(shared_directories()) if site.is_sealed and site.is_mounted else ()
    overlays = TreeOverlays(site.checkout.top, repo, ledger, caches=caches)
    with ExitStack() as stack:
        if site.is_mounted and (ledger.overlays or caches):
            stack.callback(overlays.remove_mount_points)
            namespace = stack.enter_context(open_namespace(site.shell.sandbox.enter_network))
            if namespace and overlays.try_to_mount(namespace):
                yield overlays._replace(namespace=namespace)
                return
    paths, ledger.overlays = ledger.overlays, []
    for path in paths:
        ledger.whole.discard(f"{path}/")
        lending.lend(site.checkout.top, repo.top, path, ledger, site.events.warn, as_copy=True)
    yield overlays
