import re

import pytest

from graphbuild.backends.cuda import compiler
from graphbuild.backends.cuda.nvrtc import wheel_nvrtc
from graphbuild.errors import GraphBuildError
from tests.backends.cuda.emulator import kernel_names


@pytest.fixture(scope="module")
def nvrtc():
    return wheel_nvrtc(13) or pytest.importorskip("cupy.cuda").nvrtc


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A one-line stand-in for the kernels, and an empty cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(compiler, "source_folder", lambda: tmp_path)
    path = tmp_path / compiler.MAIN
    path.write_text('extern "C" __global__ void first() {}')
    return path


@pytest.mark.parametrize(
    "arch", ["90a", *(pytest.param(a, marks=pytest.mark.slow) for a in (75, 80, 86, 89, 120))]
)
def test_every_kernel_compiles_with_no_warning_and_no_spill(nvrtc, arch):
    uncached = ["--no-cache"] * (nvrtc.getVersion() >= (12, 9))  # A cached result has no log.
    image, log = compiler.compile_kernels(nvrtc, f"sm_{arch}", "--ptxas-options=-v", *uncached)
    kernels = kernel_names()
    assert image.startswith(b"\x7fELF") and not re.search("warning|Performance Loss", log)
    assert sorted(re.findall(r"entry function '(\w+)'", log)) == sorted(kernels)
    spills = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", log)
    assert len(spills) >= 3 * len(kernels) and set(spills) == {"0"}


def test_kernels_are_compiled_once_until_their_source_changes(nvrtc, source, monkeypatch):
    image = compiler.kernel_image(nvrtc, 90)
    with monkeypatch.context() as patch:
        patch.delattr(compiler, "compile_kernels")
        assert compiler.kernel_image(nvrtc, 90) == image
    assert compiler.kernel_image(nvrtc, 80) != image
    source.write_text('extern "C" __global__ void second() {}')
    assert b"second" in compiler.kernel_image(nvrtc, 90)


def test_a_damaged_cache_is_compiled_again(nvrtc, source):
    image = compiler.kernel_image(nvrtc, 90)
    (cached,) = (source.parent / "cache" / "graphbuild").iterdir()
    cached.write_bytes(cached.read_bytes()[:-9])
    assert compiler.kernel_image(nvrtc, 90) == image


def test_a_cache_that_cannot_be_written_is_done_without(nvrtc, source):
    (source.parent / "cache").write_text("not a folder")
    assert b"first" in compiler.kernel_image(nvrtc, 90)


def test_a_gpu_newer_than_the_compiler_gets_ptx(nvrtc, source):
    assert b".entry first" in compiler.kernel_image(nvrtc, 990)


def test_a_gpu_without_int8_tensor_cores_is_refused(nvrtc):
    with pytest.raises(GraphBuildError, match=r"capability is 7\.0.*need 7\.5"):
        compiler.kernel_image(nvrtc, 70)


def test_a_compile_error_carries_the_compilers_words(nvrtc, source):
    source.write_text("int broken = undeclared;")
    with pytest.raises(GraphBuildError, match="undeclared"):
        compiler.kernel_image(nvrtc, 90)


def test_the_compiler_is_the_newest_on_the_path_that_the_driver_takes(tmp_path, monkeypatch):
    for folder, major in (("cu13", 13), ("cuda_nvrtc", 12)):
        (library := tmp_path / "nvidia" / folder / "lib").mkdir(parents=True)
        (library / f"libnvrtc.so.{major}").touch()
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    monkeypatch.setattr("graphbuild.backends.cuda.nvrtc.Nvrtc", lambda path: path.suffix)
    assert [wheel_nvrtc(driver) for driver in (11, 12, 13, 14)] == [None, ".12", ".13", ".13"]
