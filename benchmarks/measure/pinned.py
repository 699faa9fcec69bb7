"""Runs a module with the graphbuild of one folder, and fails if another one was imported.

    python -I -S pinned.py FOLDER SEARCH_PATH MODULE [ARGUMENT ...]

-I keeps the current folder off the path. -S skips the `.pth` files, through which an editable
install would take the import whatever the path says.
"""

import os
import runpy
import sys


def foreign_files(folder: str) -> list[str]:
    """The files of graphbuild's imported modules that lie outside the folder's package."""
    package = os.path.join(folder, "graphbuild", "")
    modules = [module for name, module in sys.modules.items() if name.startswith("graphbuild")]
    files = [getattr(module, "__file__", None) or package for module in modules]
    if os.path.exists(os.path.join(folder, "pyproject.toml")):
        # A checkout has no compiled modules of its own, and takes the installed ones.
        files = [file for file in files if file.endswith(".py")]
    return [file for file in files if not file.startswith(package)]


if __name__ == "__main__":
    folder, search_path, module = sys.argv[1:4]
    del sys.argv[1:4]
    sys.path[:] = [folder, *search_path.split(os.pathsep)]
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    finally:
        if files := foreign_files(folder):
            sys.exit(f"{files[0]} was imported, which is not in {folder}.")
