"""Turns what the user gave as inputs into sources. It lists files, and opens none."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from graphbuild.errors import InputError
from graphbuild.progress import log
from graphbuild.sources.arrays import Array
from graphbuild.sources.batch import Source
from graphbuild.sources.dataset import Dataset, is_dataset
from graphbuild.sources.file import File
from graphbuild.sources.listing import Listing

_PATHS = (str, bytes, os.PathLike)
_FORMS = (
    "Give a path, a glob, a URL, a 2-D array, a pair (ids, array), a tf.data.Dataset, "
    "or a list of these."
)


def resolve(inputs: Any, is_ours: Callable[[File], bool] | None = None) -> list[Source]:
    """The sources in input order, less the files that `is_ours` knows for graphbuild's outputs."""
    items = [inputs] if _is_single(inputs) else list(inputs)
    listing = Listing()
    sources: list[Source] = []
    for index, item in enumerate(items):
        which = f" at position {index}" * (len(items) > 1)
        sources += _sources(item, which, listing)
    if not sources:
        raise InputError(f"There are no inputs. {_FORMS}")
    ours = {id(s): s.name for s in sources if is_ours and isinstance(s, File) and is_ours(s)}
    if ours:
        what = next(iter(ours.values())) + f" and {len(ours) - 1:,} more" * (len(ours) > 1)
        if len(ours) == len(sources):
            raise InputError(f"{what}: graphbuild wrote this, and it is no input. Give embeddings.")
        log.info("Leaving out %s, which graphbuild wrote.", what)
    return [source for source in sources if id(source) not in ours]


def resolve_files(paths: Any, is_ours: Callable[[File], bool] | None = None) -> list[File]:
    """Like `resolve`, but refuses any input that is not a file."""
    sources = resolve(paths, is_ours)
    files = [source for source in sources if isinstance(source, File)]
    if len(files) < len(sources):
        raise InputError("Only files can be read here. Give a path, a folder, a glob or a URL.")
    return files


def _sources(item: Any, which: str, listing: Listing) -> Iterator[Source]:
    if isinstance(item, _PATHS):
        yield from listing.files(os.fsdecode(item))
    elif isinstance(item, File | Array | Dataset):
        yield item
    elif is_dataset(item):
        yield Dataset(f"the dataset{which}", item)
    elif _is_pair(item):
        yield Array(f"the array{which}", item[1], item[0])
    elif _is_array(item):
        yield Array(f"the array{which}", item)
    else:
        raise InputError(f"The input{which} is of type {type(item).__name__}. {_FORMS}")


def _is_single(inputs: Any) -> bool:
    if hasattr(inputs, "shape"):  # Paths may come in an array too, as from np.sort.
        return len(inputs.shape) != 1 or not isinstance(next(iter(inputs), None), _PATHS)
    if isinstance(inputs, (*_PATHS, Mapping)) or not isinstance(inputs, Iterable):
        return True
    return is_dataset(inputs) or _is_pair(inputs)


def _is_array(item: Any) -> bool:
    return hasattr(item, "__array__")


def _is_pair(item: Any) -> bool:
    """Whether this is (ids, matrix). Two matrices, or a path and a matrix, are two inputs."""
    if not isinstance(item, tuple | list) or len(item) != 2 or not _is_array(item[1]):
        return False
    ids = item[0]
    if isinstance(ids, list | tuple | range):
        return not _is_pair(ids)
    return _is_array(ids) and len(getattr(ids, "shape", (0,))) == 1
