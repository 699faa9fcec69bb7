"""Takes slices of rows from other libraries' objects, without importing those libraries."""

import sys
from typing import Any

import numpy as np


def library_of(thing: Any) -> str:
    """Which library made an object."""
    if (torch := sys.modules.get("torch")) and isinstance(thing, torch.Tensor):
        return "torch"
    roots = [kind.__module__.partition(".")[0] for kind in type(thing).__mro__[:-1]]
    return "pandas" if "pandas" in roots else roots[0] if roots else ""


def sliced(values: Any, rows: slice) -> Any:
    """Some rows of any column or matrix, as a NumPy, SciPy or Arrow array, or a list."""
    block = getattr(values, "iloc", values)[rows]
    match library_of(block):
        case "torch":
            block = block.detach().cpu()
            narrow = block.is_floating_point() and block.element_size() < 4  # Such as bfloat16.
            return (block.float() if narrow else block).numpy()
        case "polars":
            block = block.to_arrow()
        case "pandas":
            own = block.array
            block = own.__arrow_array__() if hasattr(own, "__arrow_array__") else np.asarray(own)
    if hasattr(block, "chunks") and library_of(block) == "pyarrow":
        return block.chunk(0) if block.num_chunks == 1 else block.combine_chunks()
    return block
