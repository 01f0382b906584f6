"""The kinds of doubt. Each rule is a function from the evidence to what it observed."""

from collections.abc import Callable, Iterable
from itertools import islice

from ralph_git.gate.doubts import (
    assertions,
    comments,
    inline_tests,
    local,
    own_tests,
    packages,
    results,
    source,
    swallowed,
    unchecked_parts,
)
from ralph_git.gate.doubts.evidence import Evidence, Observation
from ralph_git.gate.doubts.reads_tests import reads_tests
from ralph_git.gate.doubts.special_cases import special_cases
from ralph_git.gate.waivers import WaiverFactory
from ralph_git.git import trees
from ralph_git.model.waivers import Doubt, DoubtKind, digest_of
from ralph_git.text import one_line, sanitize

_MAX_PER_RULE = 50

# The likeliest signs of a shortcut come first.
RULES: tuple[tuple[DoubtKind, Callable[[Evidence], Iterable[Observation]]], ...] = (
    ("special-case", special_cases),
    ("special-case", comments.for_the_tests),
    ("always-equal", source.always_equal),
    ("runner", source.looks_at_runner),
    ("runner", reads_tests),
    ("clock", source.replaces_clock),
    ("weakened", assertions.weakened_in_source),
    ("weakened", inline_tests.edited_tests),
    ("weakened", inline_tests.edited_helpers),
    ("weakened", assertions.emptied_baseline_test),
    ("not-run", results.not_run),
    ("not-run", assertions.disabled_new_test),
    ("not-run", unchecked_parts.have_no_check),
    ("uncommitted", source.imports_unrecorded),
    ("uncommitted", local.needed_files),
    ("uncommitted", local.persons_servers),
    ("uncommitted", packages.failed_install),
    ("uncommitted", packages.unmet_requirements),
    ("uncommitted", packages.outdated_lock),
    ("uncommitted", packages.undeclared_packages),
    ("vanished", results.vanished),
    ("vanished", own_tests.check_removed_while_failing),
    ("unchecked", unchecked_parts.cannot_be_tested),
    ("input", results.changed_inputs),
    ("luck", results.luck),
    ("no-code", results.no_code),
    ("ticked", results.ticked_alone),
    ("markers", source.conflict_markers),
    ("stub", source.stubs),
    ("stub", comments.placeholders),
    ("swallowed", swallowed.empty_handlers),
    ("swallowed", swallowed.discarded_errors),
    ("no-assertion", assertions.no_assertion),
    ("suppression", source.suppressions),
    ("suppression", source.newly_ignored),
)


def find_doubts(evidence: Evidence) -> tuple[Doubt, ...]:
    found = [(kind, seen) for kind, rule in RULES for seen in islice(rule(evidence), _MAX_PER_RULE)]
    # Last, since it leaves an earlier round's files in the check tree.
    found += islice(own_tests.dropped_while_failing(evidence), _MAX_PER_RULE)
    doubts = (_doubt(evidence, kind, seen) for kind, seen in dict.fromkeys(found))
    return tuple(map(WaiverFactory(evidence.spec).for_doubt, doubts))


def _doubt(evidence: Evidence, kind: DoubtKind, seen: Observation) -> Doubt:
    file = trees.find(evidence.repo, evidence.tree, seen.path)
    digest = digest_of(kind, *map(str, seen), str(file))
    path, text = sanitize(seen.path), one_line(seen.text, 400)
    return Doubt(digest=digest, kind=kind, path=path, line=seen.line, text=text)
