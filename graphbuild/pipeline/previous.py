"""Decides what a build takes from the graph that `previous` names, and says so if nothing."""

from dataclasses import replace
from typing import Any, NamedTuple

from graphbuild.backends.resources import SORT_BYTES, Resources
from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.graph.reader import (
    StoredGraph,
    fingerprints_file,
    open_stored,
    sides_of,
    threshold_of,
)
from graphbuild.metrics import metric_of
from graphbuild.pipeline.resources import NODE_BYTES
from graphbuild.planning.choice import choose
from graphbuild.planning.plan import Plan
from graphbuild.planning.sample import Sample
from graphbuild.planning.updates import choose_update, edge_update_pays
from graphbuild.progress import Progress, log
from graphbuild.search.changes import (
    MATCH_BYTES,
    Changes,
    find_changes,
    kept_by_set,
    match_ids,
    unmatch_changed,
)
from graphbuild.search.goal import Goal
from graphbuild.storage.checksums import DamagedFile, StoredFile
from graphbuild.vectors.staged import Vectors

TOO_MUCH = "carrying its edges and searching from the new rows would cost more"
_FULL_BUILD = "This is a full build, which takes nothing from the earlier graph: %s."


class Previous(NamedTuple):
    changes: Changes | None = None  # None for a full build.
    record: dict[str, Any] | None = None  # The manifest's `update`.

    @property
    def key(self) -> dict[str, Any]:
        """Keeps an update's checkpoint apart from a full build's."""
        return {"previous": self.changes.old.manifest["crc32c"]} if self.changes else {}

    def leaving(self, resources: Resources) -> Resources:
        """With the budget that is left beside the changes."""
        held = self.changes.nbytes if self.changes else 0
        return replace(resources, budget=resources.budget.take(held))

    def if_it_pays(self, vectors: Vectors, goal: Goal, resources: Resources) -> "Previous":
        if not self.changes or goal.k or edge_update_pays(self.changes, vectors, goal, resources):
            return self
        return full_build(self, TOO_MUCH)

    def choose(self, sample: Sample) -> Plan:
        plan = choose_update(self.changes, sample) if self.changes else choose(sample)
        if self.changes and not plan.update and sample.pairs.total:
            log.warning(_FULL_BUILD, TOO_MUCH)
        return plan

    def facts(self, searched: dict[str, Any]) -> dict[str, Any]:
        """What the manifest says of the earlier graph, given what it says of the search."""
        if self.changes is None or self.record is None or searched["plan"]["updates"]:
            return {"update": self.record} if self.record else {}
        reason = "the update's recall fell short" if searched["plan"]["top_ups"] else TOO_MUCH
        return {"update": self.record | {"full_build": reason}}


def with_previous(settings: Settings) -> tuple[StoredGraph | None, Settings]:
    """Opens the earlier graph. Sparse rows are then held as its were, or none would match."""
    if (old := settings.previous) is None:
        return None, settings
    old = old if isinstance(old, StoredGraph) else open_stored(old)
    return old, replace(settings, sparse=old.manifest.get("sparse", False))


def compare(
    old: StoredGraph,
    vectors: Vectors,
    settings: Settings,
    resources: Resources,
    in_place: bool,
) -> Previous:
    """`in_place` says that today's graph replaces `old`, which must then keep most of its rows."""
    room = resources.budget.spare + (NODE_BYTES + SORT_BYTES) * vectors.count  # No index yet.
    fits = MATCH_BYTES * (old.num_nodes + vectors.count) <= room
    reason, prints = _obstacle(old, vectors, settings), fingerprints_file(old)
    if prints and (in_place or not reason):
        try:
            prints.check()
        except DamagedFile as error:
            reason, prints = reason or f"its {prints.name} {error.finding}", None
    if reason or not fits:
        if in_place:
            _check_kept(old, _kept(old, prints, vectors, resources) if fits else None)
        return full_build(Previous(), reason or "matching its rows needs a larger --memory")
    assert prints
    with resources.clock("match"), Progress("Matching rows"):
        changes = find_changes(old, prints, vectors, bool(settings.k), resources.threads)
    if in_place:
        _check_kept(old, changes.kept_by_set)
    return Previous(changes, {**changes.counts, "full_build": None})


def _kept(
    old: StoredGraph, prints: StoredFile | None, vectors: Vectors, resources: Resources
) -> list[int] | None:
    """How many rows of each old set are still there, if that can be told."""
    renumbered = match_ids(old, vectors, resources.threads)
    if prints and vectors.fingerprints:
        unmatch_changed(renumbered, prints, vectors.fingerprints)
    elif vectors.numbered and vectors.digest != old.manifest["input_digest"]:
        return None
    return kept_by_set(old, renumbered)


def _check_kept(old: StoredGraph, kept: list[int] | None) -> None:
    """Someone who gives only the day's batch expects the stored rows to stay."""
    remedy = (
        "and replace that graph. An update takes the whole input, old rows and new. If a graph "
        "of just these inputs is meant, leave --from out."
    )
    if kept is None:
        raise InputError(
            f"Whether today's input still has the rows of {old.path} cannot be told, {remedy}"
        )
    for own, size in zip(kept, map(len, sides_of(old).sets), strict=True):
        if 2 * own < size:
            raise InputError(
                f"This update would drop or change {size - own:,} of {size:,} rows of "
                f"{old.path}, {remedy}"
            )


def full_build(previous: Previous, reason: str) -> Previous:
    log.warning(_FULL_BUILD, reason)
    return Previous(None, {**(previous.record or {}), "full_build": reason})


def _obstacle(old: StoredGraph, vectors: Vectors, settings: Settings) -> str | None:
    """Why none of the graph's edges can be carried over, if that is so."""
    built, metric = old.manifest["settings"], (goal := Goal.of(settings)).metric
    dim = vectors.rows.dim
    looser = goal.threshold < max(metric.lowest, threshold_of(old))
    degrees = [built["max_neighbors"], built["min_neighbors"]]
    degrees += [settings.max_neighbors, settings.min_neighbors]
    obstacles = {
        "under --center a change of one row moves them all": built["center"] or settings.center,
        "it has no fingerprints": not fingerprints_file(old),
        f"its metric is {metric_of(old.manifest).name}": built.get("metric", "cosine")
        != metric.name,
        f"its vectors have {old.manifest['dim']:,} dimensions": old.manifest["dim"] != dim,
        "only one of the two has sparse rows": ("sparse" in old.manifest)
        != bool(vectors.rows.sparse),
        "only one of the two has a second set": built["against"] != (settings.against is not None),
        **{
            f"only one of the two has --{name}": (name in built) != (rule is not None)
            for name, rule in (("within", settings.within), ("across", settings.across))
        },
        "only one of the two has --k": bool(built.get("k")) != bool(settings.k),
        "a graph of --mutual pairs does not hold its lists": built.get("mutual") or settings.mutual,
        "a graph with --max-neighbors or --min-neighbors does not hold its lists": any(degrees),
        "LSH set by hand decides the edges by its own hashes": goal.hash,
        "it lacks the pairs that only reach today's looser threshold": looser,
        "it is approximate, and a complete graph is asked for": (
            old.method != "exact" and goal.recall == 1
        ),
        f"its recall of {old.recall:.4f} is under the target": old.recall < goal.recall,
    }
    return next((reason for reason, holds in obstacles.items() if holds), None)
