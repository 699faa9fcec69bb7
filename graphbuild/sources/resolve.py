"""Turns what the user gave as inputs into sources. It lists files, and opens none."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from graphbuild.config import DEFAULT_EMBEDDING
from graphbuild.errors import InputError
from graphbuild.progress import log
from graphbuild.sources.files.file import File
from graphbuild.sources.files.listing import Listing
from graphbuild.sources.files.shards import (
    check_order,
    check_series,
    in_order,
    without_stale_shards,
)
from graphbuild.sources.memory.arrays import Array
from graphbuild.sources.memory.dataset import Dataset, is_dataset
from graphbuild.sources.memory.frames import Frame, frame_class
from graphbuild.sources.memory.slices import library_of
from graphbuild.sources.memory.streams import Stream, is_stream
from graphbuild.sources.records.one_pass import OnePass
from graphbuild.sources.records.options import ReadOptions

_PATHS = (str, bytes, os.PathLike)
_SOURCES = (File, Array, Frame, OnePass)
_FORMS = (
    "Give a path, a glob, a URL, a table, a matrix or a list of vectors, a pair (ids, vectors), "
    "a tf.data.Dataset, or a list of these."
)
_HINTS = {"DatasetDict": "Choose a split, such as ['train'].", "LazyFrame": "Call collect()."}
_SIDE_FILE = re.compile(
    r"(readme|licen[cs]e|copying|notice|citation|changelog)(\.(md|txt|rst|cff))?"
    r"|(dataset_infos?|dataset_dict|state|config)\.json|cache-\w+\.arrow"
    r"|(md5|sha256)sums(\.txt)?|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)


def resolve(inputs: Any, is_ours: Callable[[File], bool] | None = None) -> list[Any]:
    """The sources in input order, without READMEs and the like, or files that `is_ours` knows."""
    items = [inputs] if _is_single(inputs) else list(inputs)
    listing = Listing()
    sources: list[Any] = []
    for index, item in enumerate(items):
        which = f" at position {index}" * (len(items) > 1)
        sources += _sources(item, which, listing)
    check_series(listing.named, is_folder=False)
    sources = without_stale_shards(sources)
    if not sources:
        raise InputError(f"There are no inputs. {_FORMS}")
    sources, ours = _leave_out(sources, is_ours or (lambda file: False))
    if not sources:
        raise InputError(f"{ours}: graphbuild wrote this, and it is no input. Give embeddings.")
    if ours:
        log.info("Leaving out %s, which graphbuild wrote.", ours)
    data, beside = _leave_out(
        sources, lambda f: bool(_SIDE_FILE.fullmatch(os.path.basename(f.name)))
    )
    if data and beside:
        log.info("Leaving out %s, which only describes the data.", beside)
    return data or sources


def is_in_memory(inputs: Any) -> bool:
    """Whether they are one table or array, which `resolve` can look at without using it up."""
    item = inputs[0] if isinstance(inputs, list) and len(inputs) == 1 else None
    if isinstance(item, Array | Frame) or frame_class(inputs):
        return True
    return _is_single(inputs) and (_is_pair(inputs) or _is_array(inputs) or _is_rows(inputs))


def resolve_files(paths: Any, is_ours: Callable[[File], bool] | None = None) -> list[File]:
    """Like `resolve`, but refuses any input that is not a file."""
    sources = resolve(paths, is_ours)
    files = [source for source in sources if isinstance(source, File)]
    if len(files) < len(sources):
        raise InputError("Only files can be read here. Give a path, a folder, a glob or a URL.")
    return files


def paths_of(*sets: Iterable[Any] | None) -> list[str]:
    sources = [source for own in sets for source in own or ()]
    stored = [path for source in sources for path in getattr(source, "paths", ())]
    return [source.path for source in sources if isinstance(source, File)] + stored


def id_lists_of(options: ReadOptions) -> list[File]:
    """The files of `--ids`, in the order in which they name the rows."""
    files = [] if options.ids is None else in_order(resolve_files(options.ids), options)
    check_order(files, options, of_ids=True)
    return files


def _leave_out(sources: list[Any], is_left_out: Callable[[File], bool]) -> tuple[list[Any], str]:
    """The sources that stay, and the names of those left out, for a message."""
    out = {id(s): s.name for s in sources if isinstance(s, File) and is_left_out(s)}
    names = ", ".join(list(out.values())[:4]) + f" and {len(out) - 4:,} more" * (len(out) > 4)
    return [source for source in sources if id(source) not in out], names


def _sources(item: Any, which: str, listing: Listing) -> Iterator[Any]:
    if isinstance(item, _PATHS):
        yield from listing.files(os.fsdecode(item))
    elif isinstance(item, _SOURCES):
        yield item
    elif hasattr(type(item), "as_source"):  # A kept index.
        yield item.as_source()
    elif is_dataset(item):
        yield Dataset(f"the dataset{which}", item)
    elif frame := frame_class(item):
        yield frame(f"the table{which}", item)
    elif is_stream(item):
        yield Stream(f"the stream{which}", item)
    elif _is_pair(item):
        _check_aligned(item[0], item[1], which)
        yield Array(f"the array{which}", item[1], item[0])
    elif library_of(item) == "pandas" and hasattr(item, "iloc") and item.dtype.kind == "O":
        yield from _sources(item.to_frame(DEFAULT_EMBEDDING), which, listing)  # With its index.
    elif _is_array(item) or _is_rows(item):
        yield Array(f"the array{which}", item)
    else:
        kind = type(item).__name__
        raise InputError(f"The input{which} is of type {kind}. {_HINTS.get(kind, _FORMS)}")


def _check_aligned(ids: Any, vectors: Any, which: str) -> None:
    if not (hasattr(ids, "iloc") and hasattr(vectors, "iloc")):
        return
    if not ids.index.equals(vectors.index) and ids.index.isin(vectors.index).all():
        raise InputError(
            f"The IDs and the vectors{which} have their pandas index in different orders. Give "
            "one frame; or to pair them by position, give the IDs as a list."
        )


def _is_single(inputs: Any) -> bool:
    if isinstance(inputs, (*_PATHS, Mapping)) or frame_class(inputs) or is_stream(inputs):
        return True
    if hasattr(inputs, "shape"):  # Paths may come in an array too, as from np.sort.
        first = next(iter(inputs), None) if len(inputs.shape) == 1 else None
        return not isinstance(first, _PATHS)
    if is_dataset(inputs) or not isinstance(inputs, Iterable):
        return True
    return _is_array(inputs) or _is_pair(inputs) or _is_rows(inputs)


def _is_array(item: Any) -> bool:
    return hasattr(item, "__array__") or library_of(item) == "scipy"


def _is_list(item: Any) -> bool:
    return isinstance(item, Sequence) and not isinstance(item, _PATHS)


def _is_vector(item: Any) -> bool:
    """Whether this is a sequence of single values, as IDs and a row are."""
    if hasattr(item, "shape") and len(item.shape) != 1:
        return False
    if not (_is_array(item) or _is_list(item)):
        return False
    first: Any = next(iter(item), None)
    first = first.as_py() if hasattr(first, "as_py") else first
    if hasattr(first, "shape"):
        return not len(first.shape)
    return isinstance(first, _PATHS) or not hasattr(first, "__len__")


def _is_rows(item: Any) -> bool:
    """Whether this is a list of vectors, and not a list of lists of paths."""
    first: Any = next((row for row in item if row is not None), None) if _is_list(item) else None
    return _is_vector(first) and not isinstance(next(iter(first), ""), _PATHS)


def _is_pair(item: Any) -> bool:
    """Whether this is (ids, vectors). Two matrices are two inputs, and two vectors two rows."""
    if not isinstance(item, tuple | list) or len(item) != 2 or not _is_vector(item[0]):
        return False
    if _is_array(item[1]):  # A tuple that ends in one vector is refused for its shape.
        return isinstance(item, tuple) or not _is_vector(item[1])
    return _is_rows(item[1])
