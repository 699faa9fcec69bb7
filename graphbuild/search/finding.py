"""The whole search, for a graph of any shape."""

from dataclasses import replace

from graphbuild.blocking.layout import with_rows_in_order
from graphbuild.planning.choice import Plan
from graphbuild.planning.goal import Goal
from graphbuild.planning.survey import Survey
from graphbuild.resources import Site
from graphbuild.search.neighbors import find_shaped
from graphbuild.search.runner import Runner
from graphbuild.search.state import State
from graphbuild.search.threshold import Found, find_edges


def find(
    plan: Plan, survey: Survey, goal: Goal, site: Site, state: State
) -> tuple[Found, dict[str, float]]:
    """What was found, and the seconds that each kernel took."""
    if plan.hash is None or goal.shaped:
        with site.clock("cells"):
            threads = site.budget.threads
            layout = with_rows_in_order(survey.layout, survey.space, site.folder, threads)
            survey = replace(survey, layout=layout)
    runner = Runner(site.executor)
    search = find_shaped if goal.shaped and survey.pairs.total else find_edges
    found = search(plan, survey, goal, site, state, runner)
    return replace(found, keys=None), runner.kernel_seconds
