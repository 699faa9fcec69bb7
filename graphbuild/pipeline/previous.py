"""Decides what a build takes from the graph that `previous` names, and says so if nothing."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphbuild.backends.resources import SORT_BYTES, Resources
from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.graph.reader import StoredGraph, fingerprints_file, open_stored
from graphbuild.index.goal import Goal
from graphbuild.index.guess import Guess
from graphbuild.index.pairs import PairSample
from graphbuild.index.sample import FREE_CYCLES, Sample
from graphbuild.methods.base import Method
from graphbuild.methods.knn.directed import Directed
from graphbuild.methods.update.base import Update
from graphbuild.methods.update.changes import (
    MATCH_BYTES,
    Changes,
    find_changes,
    kept_by_set,
    match_ids,
    side_shares,
    unmatch_changed,
)
from graphbuild.methods.update.edges import EdgeUpdate
from graphbuild.methods.update.lists import ListUpdate
from graphbuild.metrics import metric_named, metric_of
from graphbuild.pipeline.resources import NODE_BYTES
from graphbuild.planning.choice import WORTHWHILE, choose_method
from graphbuild.progress import Progress, log
from graphbuild.storage.checksums import DamagedFile, StoredFile
from graphbuild.vectors.staged import Vectors

NARROW_WALK = 0.25  # About what `cells` costs under a recall target, over the exact search.
TOO_MUCH = "carrying its edges and searching from the new rows would cost more"
_FULL_BUILD = "This is a full build, which takes nothing from the earlier graph: %s."


class Previous(NamedTuple):
    changes: Changes | None = None  # None for a full build.
    facts: dict[str, Any] | None = None  # The manifest's `update`.


def open_previous(settings: Settings) -> StoredGraph | None:
    old = settings.previous
    return old if old is None or isinstance(old, StoredGraph) else open_stored(old)


def compare(
    old: StoredGraph,
    vectors: Vectors,
    goal: Goal,
    settings: Settings,
    resources: Resources,
    in_place: bool,
) -> Previous:
    """`in_place` says that today's graph replaces `old`, which must then keep most of its rows."""
    room = resources.budget.spare + (NODE_BYTES + SORT_BYTES) * vectors.count  # No index yet.
    fits = MATCH_BYTES * (old.num_nodes + vectors.count) <= room
    reason, prints = _obstacle(old, vectors, goal, settings), fingerprints_file(old)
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
        changes = find_changes(old, prints, vectors, bool(goal.k), resources.threads)
    if in_place:
        _check_kept(old, changes.kept_by_set)
    previous = Previous(changes, {**changes.counts, "full_build": None})
    if goal.k or _pays(changes, vectors, goal, resources):
        return previous
    return full_build(previous, TOO_MUCH)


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
    middle = old.manifest["side_start"]
    sizes = [old.num_nodes] if middle is None else [middle, old.num_nodes - middle]
    for own, size in zip(kept, sizes, strict=True):
        if 2 * own < size:
            raise InputError(
                f"This update would drop or change {size - own:,} of {size:,} rows of "
                f"{old.path}, {remedy}"
            )


def full_build(previous: Previous, reason: str) -> Previous:
    log.warning(_FULL_BUILD, reason)
    return Previous(None, {**(previous.facts or {}), "full_build": reason})


def narrowed(goal: Goal, changes: Changes | None, vectors: Vectors) -> Goal:
    """The goal for which an update's index is designed."""
    if changes is None or goal.k:
        return goal
    share = sum(side_shares(changes.fresh, vectors.side_start))
    return replace(goal, searched=max(share, 1 / (1 + vectors.count)))


def choose_update(changes: Changes, sample: Sample, resources: Resources) -> Method:
    """An update; or for lists, a full build's method if that is cheaper."""
    afresh = partial(
        choose_method, replace(sample, goal=replace(sample.goal, searched=1.0)), resources
    )
    if not sample.pairs.total:
        return afresh()
    if not sample.goal.k:
        return EdgeUpdate.over(changes, sample, afresh)
    whole = sweep = afresh()
    assert isinstance(whole, Directed)
    if whole.join_cycles:
        goal = replace(sample.goal, tuning=replace(sample.goal.tuning, local_join=False))
        sweep = choose_method(replace(sample, goal=goal), resources)
    assert isinstance(sweep, Directed)
    with resources.clock("match"):
        update = ListUpdate.over(changes, sample, resources, sweep, lambda: whole)
    if _cheaper(update.cycles, whole.cycles):
        return update
    log.warning(_FULL_BUILD, TOO_MUCH)
    return whole


def update_facts(previous: Previous, facts: dict[str, Any]) -> dict[str, Any]:
    """What the manifest says of `previous`, once the search that `facts` describe has ended."""
    if previous.facts is None:
        return {}
    if previous.changes is None or facts["plan"]["kind"] == Update.kind:
        return {"update": previous.facts}
    reason = "the update's recall fell short" if facts["plan"]["top_ups"] else TOO_MUCH
    return {"update": previous.facts | {"full_build": reason}}


def _obstacle(old: StoredGraph, vectors: Vectors, goal: Goal, settings: Settings) -> str | None:
    """Why none of the graph's edges can be carried over, if that is so."""
    built, metric = old.manifest["settings"], metric_named(settings.metric_name)
    before, after = (
        -np.inf if threshold is None else metric.flipped(threshold)
        for threshold in (built["similarity_threshold"], settings.similarity_threshold)
    )
    obstacles = {
        "under --center a change of one row moves them all": built["center"] or settings.center,
        "it has no fingerprints": not fingerprints_file(old),
        f"its metric is {metric_of(old.manifest).name}": built.get("metric", "cosine")
        != metric.name,
        f"its vectors have {old.manifest['dim']:,} dimensions": old.manifest["dim"] != vectors.dim,
        "only one of the two has a second set": built["against"] != (settings.against is not None),
        "only one of the two has --k": bool(built.get("k")) != bool(settings.k),
        "a graph of --mutual pairs does not hold its lists": built.get("mutual") or settings.mutual,
        "a graph with --max-neighbors or --min-neighbors does not hold its lists": any(
            built[name] or getattr(settings, name) for name in ("max_neighbors", "min_neighbors")
        ),
        "LSH set by hand decides the edges by its own hashes": goal.hash,
        "it lacks the pairs that only reach today's looser threshold": after < before,
        "it is approximate, and a complete graph is asked for": (
            old.method != "exact" and goal.recall == 1
        ),
        f"its recall of {old.recall:.4f} is under the target": old.recall < goal.recall,
    }
    return next((reason for reason, holds in obstacles.items() if holds), None)


def _pays(changes: Changes, vectors: Vectors, goal: Goal, resources: Resources) -> bool:
    """From rough costs, before there is an index: an update's is made for far fewer pairs."""
    pairs = PairSample.draw(vectors, goal.metric, goal.rng("pairs"))
    costs = resources.backend.costs.for_rows(vectors.rows, goal.metric)
    if not pairs.total:
        return True
    guess, edges = Guess.of(pairs, goal), changes.old.num_edges
    walking = replace(guess, hashes=False).cycles(costs)
    search = min(guess.cycles(costs), walking * (1 if goal.recall == 1 else NARROW_WALK))
    scoring = edges * (vectors.count / max(1, changes.old.num_nodes)) ** 2
    scoring *= costs.candidate(vectors.dim)
    update = narrowed(goal, changes, vectors).searched * (walking + scoring) + edges * costs.CARRY
    return _cheaper(update, search + scoring)


def _cheaper(update: float, whole: float) -> bool:
    return update <= max(WORTHWHILE * whole, FREE_CYCLES / 4)
