"""HDF5 files, read by h5py. An array in a group is named by its path."""

import io
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

from graphbuild.errors import InputError
from graphbuild.sources.formats.named_arrays import Arrays, NamedArrays
from graphbuild.sources.records.faults import damage
from graphbuild.sources.records.heading import MAX_DEPTH, key
from graphbuild.sources.records.libraries import library
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import quote

CACHE_BYTES = 16 << 20  # HDF5's chunk cache, so that a chunk in two batches is inflated once.


class _NeedsPath(Exception):
    """The file refers to other files, which h5py can find only if it is opened by its path."""


class _Array:
    """A data set that is opened when it is read, as a file may have one for each item."""

    bytes_are_text = True

    def __init__(self, name: str, file: Any, path: str, item: Any) -> None:
        self._name, self._file, self._path, self._item = name, file, path, None
        # MATLAB stores its matrices transposed.
        self._by_column = len(item.shape or ()) > 1 and "MATLAB_class" in item.attrs
        self.dtype, self.chunks = item.dtype, item.chunks
        self.shape = (item.shape or ())[:: -1 if self._by_column else 1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Any:
        if (item := self._item) is None:
            item = self._file[self._path]
            if item.is_virtual:
                _check_sources(f"{self._name}, array {quote(self._path)}", item)
            if item.size and not (item.is_virtual or item.external or item.id.get_storage_size()):
                raise InputError(
                    f"{self._name}: nothing was written to {quote(self._path)}. Write it again."
                )
            self._item = None if rows == slice(None) else item
        return item[..., rows].T if self._by_column else item[rows]


class _Vectors:
    """A data set whose rows have variable length. It has no `shape`, so it counts as a list."""

    def __init__(self, array: _Array) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, rows: slice) -> Any:
        return self._array[rows]


@contextmanager
def _opened(name: str, stream: BinaryIO, options: ReadOptions) -> Iterator[Arrays]:
    h5py = library("h5py", name)
    try:
        with ExitStack() as stack:
            file = stack.enter_context(_file(h5py, stream))
            try:
                arrays = _arrays(name, file, options)
            except _NeedsPath:
                if not isinstance(stream, io.FileIO):
                    raise InputError(
                        f"{name}: its data lies in other files, which cannot be reached through "
                        "a URL. Copy them all to a disk, or give those files."
                    ) from None
                file = stack.enter_context(_file(h5py, stream.name))
                arrays = _arrays(name, file, options)
            if options.metric is None and file.attrs.get("distance") in ("euclidean", b"euclidean"):
                raise InputError(
                    f"{name}: it says that its metric is euclidean, and the default is the cosine. "
                    "Give --metric euclidean, or --metric cosine."
                )
            yield arrays
    except (OSError, RuntimeError, KeyError) as error:
        raise InputError(
            f"{name}: h5py cannot read it ({damage(error)}). Copy it again, with any file that "
            "it links to, or save it with gzip or no compression."
        ) from None


def _file(h5py: Any, source: Any) -> Any:
    file = h5py.File(source, "r", rdcc_nbytes=CACHE_BYTES)
    # Its cache of metadata would grow to 32 MB as stored, which takes twenty times that in memory.
    cache = file.id.get_mdc_config()
    cache.max_size = cache.initial_size = max(cache.min_size, cache.initial_size)
    file.id.set_mdc_config(cache)
    return file


def _arrays(name: str, file: Any, options: ReadOptions) -> Arrays:
    """Every data set by its path, following links. A matrix with two paths is listed once."""
    import h5py

    arrays: dict[str, Any] = {}
    matrices: dict[Any, str] = {}
    for path, item in _items(file, "", (), file.driver != "fileobj"):
        if (
            math.prod((item.shape or ())[:-1]) > 1
            and (other := matrices.setdefault(item.id, path)) != path
        ):
            if key(path) != key(options.features[1]):
                continue
            del arrays[other]
        array, values = _Array(name, file, path, item), h5py.check_vlen_dtype(item.dtype)
        arrays[path] = _Vectors(array) if getattr(values, "kind", "O") in "fiu" else array
    return arrays


def _items(group: Any, path: str, above: tuple[Any, ...], by_path: bool) -> Iterator[Any]:
    import h5py

    for leaf in group:
        if not by_path and isinstance(group.get(leaf, getlink=True), h5py.ExternalLink):
            raise _NeedsPath
        if isinstance(item := group[leaf], h5py.Dataset):
            if not by_path and (item.is_virtual or item.external):
                raise _NeedsPath
            yield path + leaf, item
        elif (
            isinstance(item, h5py.Group)
            and item.id not in (group.id, *above)
            and len(above) < MAX_DEPTH
        ):
            yield from _items(item, f"{path}{leaf}/", (*above, group.id), by_path)


def _check_sources(name: str, item: Any, depth: int = 0) -> None:
    """Refuses a virtual data set with a missing part, which HDF5 would read as zeros."""
    import h5py

    own, covered = item.file.filename, 0
    for space, file, path, _ in item.virtual_sources():
        folder = os.path.dirname(own)
        places = (
            [own]
            if file == "."
            else [os.path.join(folder, file), file, os.path.join(folder, os.path.basename(file))]
        )
        with ExitStack() as stack:
            place = next(filter(os.path.isfile, places), None)
            source = place and stack.enter_context(h5py.File(place, "r")).get(path)
            count = space.get_select_npoints()
            if not isinstance(source, h5py.Dataset) or source.size < count or depth > MAX_DEPTH:
                raise InputError(
                    f"{name}: it is a virtual data set, and its source {quote(path)} in "
                    f"{quote(file)} is missing or short. Put that file beside it."
                )
            if source.is_virtual:
                _check_sources(name, source, depth + 1)
        covered += count
    if covered < item.size:
        raise InputError(f"{name}: a part of this virtual data set has no source. Write it again.")


def _held_bytes(array: Any) -> int:
    chunk = (
        math.prod(array.chunks or (0,)) * array.dtype.itemsize if isinstance(array, _Array) else 0
    )
    return 3 * chunk if chunk > CACHE_BYTES // 2 else 0


FORMAT = NamedArrays(_opened, _held_bytes)
