"""Every pair of embeddings whose similarity reaches a threshold, or each one's nearest."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

from graphbuild.version import __version__ as __version__

# Run from a checkout, the source folder hides the installed package and its compiled modules.
__path__ = extend_path(__path__, __name__)

if TYPE_CHECKING:
    from graphbuild.config import GraphBuilderConfig
    from graphbuild.errors import GraphBuildError, InputError
    from graphbuild.pipeline.build import build_graph_from_config
    from graphbuild.pipeline.dedup import dedup
    from graphbuild.pipeline.graph import Graph, open_graph
    from graphbuild.pipeline.index import KeptIndex, build_index, open_index
    from graphbuild.pipeline.one_call import build, plan
    from graphbuild.planning.forecast import Forecast

# Imported on first use, so that `graphbuild --help` loads neither NumPy nor Arrow.
_HOMES = {
    "Forecast": "planning.forecast",
    "Graph": "pipeline.graph",
    "GraphBuildError": "errors",
    "GraphBuilderConfig": "config",
    "InputError": "errors",
    "KeptIndex": "pipeline.index",
    "build": "pipeline.one_call",
    "build_graph_from_config": "pipeline.build",
    "build_index": "pipeline.index",
    "dedup": "pipeline.dedup",
    "open_graph": "pipeline.graph",
    "open_index": "pipeline.index",
    "plan": "pipeline.one_call",
}
__all__ = [
    "Forecast",
    "Graph",
    "GraphBuildError",
    "GraphBuilderConfig",
    "InputError",
    "KeptIndex",
    "build",
    "build_graph_from_config",
    "build_index",
    "dedup",
    "open_graph",
    "open_index",
    "plan",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'graphbuild' has no attribute {name!r}")
    return getattr(import_module(f"graphbuild.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
