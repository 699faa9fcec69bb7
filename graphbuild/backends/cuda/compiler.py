"""Compiles the kernels with NVRTC, once for each version and kind of GPU."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path
from typing import Any

from graphbuild.errors import GraphBuildError

OLDEST_ARCH = 75
MAIN = "kernels.cu"
_SPECIAL_TARGETS = {"sm_90": "sm_90a"}  # Only that has `wgmma`.
# For each major version of CUDA, NVRTC's package and our extra.
_CUDAS = {12: ("nvidia-cuda-nvrtc-cu12", "gpu"), 13: ("nvidia-cuda-nvrtc", "gpu-cu13")}


def source_folder() -> Path:
    here = Path(__file__).resolve().parent
    installed = here / "kernels"
    return installed if installed.is_dir() else here.parents[2] / "csrc" / "cuda"


def check_versions(nvrtc: tuple[int, int], driver: tuple[int, int], same_minor: bool) -> None:
    """Refuses a compiler that is newer than the driver; both are CUDA's (major, minor).

    A driver loads the machine code of any minor version, but not a newer one's PTX.
    """
    if driver == (0, 0) or nvrtc[: 1 + same_minor] <= driver[: 1 + same_minor]:
        return
    remedy = "Update the driver"
    if driver[0] == nvrtc[0]:
        package, extra = _CUDAS[min(driver[0], 13)]
        remedy += f", or add '{package}=={driver[0]}.{driver[1]}.*' to the `{extra}` extra"
    elif driver[0] in _CUDAS:
        remedy += f", or uninstall CuPy and install graphbuild's `{_CUDAS[driver[0]][1]}` extra"
    raise GraphBuildError(
        f"NVRTC is version {nvrtc[0]}.{nvrtc[1]}, which is newer than the driver's CUDA "
        f"{driver[0]}.{driver[1]}. {remedy}."
    )


def kernel_image(nvrtc: Any, arch: int) -> bytes:
    """What the driver loads on a GPU of compute capability `arch` (90 for 9.0)."""
    if arch < OLDEST_ARCH:
        raise GraphBuildError(
            f"its compute capability is {arch / 10}, and the kernels need 7.5. Use --device cpu."
        )
    known = nvrtc.getSupportedArchs()
    # For a GPU newer than the compiler, the driver finishes the job from PTX.
    target = f"sm_{arch}" if arch in known else f"compute_{max(a for a in known if a < arch)}"
    target = _SPECIAL_TARGETS.get(target, target)
    recipe = repr((_sources(), nvrtc.getVersion(), _options(target)))
    name = f"{target}-{hashlib.sha256(recipe.encode()).hexdigest()[:32]}"
    image = _cached(name)
    if image is None:
        image, _ = compile_kernels(nvrtc, target)
        _cache(name, image)
    return image


def compile_kernels(nvrtc: Any, target: str, *options: str) -> tuple[bytes, str]:
    """The image and the compiler's log. `nvrtc` has the calls of `cupy.cuda.nvrtc`."""
    headers = _sources()
    main = headers.pop(MAIN).decode()
    program = nvrtc.createProgram(main, MAIN, list(headers.values()), [n.encode() for n in headers])
    try:
        try:
            nvrtc.compileProgram(program, [*_options(target), *options])
        except RuntimeError as error:
            log = nvrtc.getProgramLog(program).strip()
            raise GraphBuildError(
                f"the kernels did not compile ({error}). Use --device cpu.\n{log}"
            ) from error
        image = nvrtc.getCUBIN(program) if target.startswith("sm_") else nvrtc.getPTX(program)
        return image, nvrtc.getProgramLog(program)
    finally:
        nvrtc.destroyProgram(program)


def _options(target: str) -> list[str]:
    # CuPy's own compiler would add -ftz=true, which turns a row of subnormal values into zeros.
    return ["--std=c++17", "--generate-line-info", f"--gpu-architecture={target}"]


def _sources() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(source_folder().glob("*.cu*"))}


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "graphbuild"


def _cached(name: str) -> bytes | None:
    try:
        stored = (_cache_folder() / name).read_bytes()
    except (OSError, RuntimeError):  # RuntimeError: the user has no home folder.
        return None
    digest, image = stored[:32], stored[32:]
    return image if hashlib.sha256(image).digest() == digest else None


def _cache(name: str, image: bytes) -> None:
    with contextlib.suppress(OSError, RuntimeError):
        folder = _cache_folder()
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(hashlib.sha256(image).digest() + image)
        os.replace(file.name, folder / name)
