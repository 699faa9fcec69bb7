"""Plants bugs in a copy of the kernels, which is compiled once for them all."""

import ctypes
import shutil

from graphbuild.backends.cuda.compiler import source_folder


def with_bugs(bugs, folder):
    """Each bug is a file, an expression in it and a wrong one; with none, its two parts swap."""
    folder = shutil.copytree(source_folder(), folder / "kernels")
    for number, (name, right, wrong, *_) in enumerate(bugs):
        text = (folder / name).read_text()
        assert text.count(right) == 1, right
        if wrong:
            either = f"(planted == {number} ? {wrong} : {right})"
        else:
            a, b = right.split(", ")
            either = f"planted == {number} ? {b} : {a}, planted == {number} ? {a} : {b}"
        (folder / name).write_text(text.replace(right, either))
    main = folder / "kernels.cu"
    main.write_text("int planted = -1;\n" + main.read_text())
    return folder


def plant(emulated, number):
    """Chooses one of the bugs, or none with -1."""
    ctypes.c_int.in_dll(emulated.library, "planted").value = number
