"""Changes an index's folder. Its files never change, and a new manifest appears in one step.

So a reader, and a run that follows a stopped one, finds the index before a change or after it.
"""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphbuild.config import RULES, Settings, stored_rule
from graphbuild.errors import GraphBuildError, InputError
from graphbuild.native._io import crc32c
from graphbuild.segments.files import stored_bytes
from graphbuild.segments.manifest import MANIFEST, IndexManifest, file_names, parsed
from graphbuild.storage import Folder
from graphbuild.storage.checksums import RESUME, StoredFile
from graphbuild.storage.folder import WORK, checksum
from graphbuild.storage.folder_output import CLUTTER, FolderOutput
from graphbuild.storage.index_names import SEGMENT_FILE
from graphbuild.storage.journal import DRAFT, Move
from graphbuild.storage.permissions import copy_permissions
from graphbuild.storage.records import to_json


class IndexWriter(FolderOutput):
    noun = "an index"

    def __init__(self, folder: Folder, settings: Settings, changes: bool = False) -> None:
        """With `changes` it adds to the index that is there. Otherwise it writes a new one."""
        self._changes = changes
        super().__init__(folder, replace(settings, overwrite=settings.overwrite or changes))

    def is_made_from(self, digest: str) -> bool:
        """Whether a stopped run has made this index of these inputs. Refuses to replace another."""
        if self.settings.overwrite or not (manifest := self._stored()):
            return False
        settings = self.settings
        due = digest, settings.metric_name, *map(stored_rule, (settings.within, settings.across))
        if (*(manifest.get(key) for key in ("input_digest", "metric", *RULES)),) != due:
            raise self._already_exists()
        self._published = True
        return True

    def commit(self, manifest: IndexManifest, drafts: Path) -> None:
        """`drafts` is the folder that has the manifest's new files."""
        for entry in (file for own in manifest["segments"] for file in own["files"].values()):
            if (draft := drafts / entry["name"]).exists():
                self._bring(draft)
                StoredFile(self.root, draft.name, stored_bytes(entry), None, RESUME).check()
        self.root.sync()
        data, source = to_json(manifest), f"{WORK}/{DRAFT}/{MANIFEST}"
        if self._renames:
            self.root.make(f"{WORK}/{DRAFT}")
            self.root.write(source, data)
            self._publish([Move(source, MANIFEST, len(data), crc32c(data))], [])
        else:  # A store shows an object whole or not at all.
            self.check_lock()
            self.root.write(MANIFEST, data)
            self.root.sync(MANIFEST)
            self._published = True

    def _bring(self, draft: Path) -> None:
        """No manifest names the file yet, so it may go straight to its place."""
        if self._renames:
            shutil.move(draft, path := Path(str(self.root), draft.name))
            if (old := path.with_name(MANIFEST)).exists():
                copy_permissions(old, path)
        else:
            with open(draft, "rb") as file, self.root.create(draft.name, self.scratch) as write:
                checksum(file, write)
        self.root.sync(draft.name)

    def _close(self, error: BaseException | None) -> None:
        """Deletes the files that the manifest does not name, also those of a stopped run."""
        try:
            if self._lock:
                self.check_lock()
                with suppress(GraphBuildError):  # Beside a damaged manifest, all stay.
                    named = set(file_names(manifest) if (manifest := self._stored()) else ())
                    for name in self.root.names():
                        if SEGMENT_FILE.fullmatch(name) and name not in named:
                            self.root.remove(name)
        finally:
            super()._close(error)

    def check_sources(self, sources: Iterable[Any]) -> None:
        """An input's files stay open, so an index may be made again from itself."""

    def _stored(self) -> IndexManifest | None:
        data = self.root.read(MANIFEST)
        return None if data is None else parsed(data, self.name)

    def _is_finished(self) -> bool:
        return self.root.is_file(MANIFEST)

    def _exists(self, interrupted: bool) -> bool:
        if self._is_finished():
            return True
        if self._changes:
            raise InputError(f"{self.name} was deleted. Make it again with `graphbuild index`.")
        for name in sorted(set(self.root.names()) - CLUTTER - {WORK}):
            if not (interrupted and SEGMENT_FILE.fullmatch(name)):
                raise self._foreign(name)
        return False
