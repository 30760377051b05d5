"""The C++ compiler's commands, with which a loaded catalogue's ops are compiled when called."""

import functools
import hashlib
import json
import os
import platform
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from opforge._core import CompilerError, require_nvrtc

PACKAGE = Path(__file__).parents[1]
BUILD: dict[str, str] = json.loads((PACKAGE / "build.json").read_text())  # Its lists are CMake's.

Command = tuple[bytes, ...]


@dataclass(frozen=True)
class Toolchain:
    identity: str  # All that decides a library besides its command and its source.
    host: Command
    loops: tuple[Command, ...]  # By instruction set.
    libraries: Command
    has_cuda: bool


def _setting(name: str) -> list[str]:
    return BUILD[name].split(";") if BUILD[name] else []


def instruction_sets() -> list[str]:
    return _setting("isas")


def has_cuda() -> bool:
    return BUILD["with_cuda"] == "ON"


def built_capabilities() -> list[int]:
    """Those that opforge itself was built for. CMake spells them as 80 or 90-real."""
    numbers = (name.partition("-")[0] for name in _setting("cuda_architectures"))
    return [int(number) for number in numbers if number.isdigit()]


@functools.cache
def source_hash() -> str:
    """Of all that opforge puts into a catalogue's code, however opforge itself was built."""
    root = (PACKAGE / "codegen").resolve().parent
    patterns = ("ops.yaml", "codegen/**/*.py", "templates/*", "runtime/**/*.*h")
    paths = [path for pattern in patterns for path in sorted(root.glob(pattern))]
    digests = (hashlib.sha256(p.read_bytes()).digest() for p in paths)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]


def own_hash() -> str:
    """Of those, and of the build's settings."""
    return hashlib.sha256(ascii((source_hash(), BUILD)).encode()).hexdigest()[:32]


def _find_cxx() -> list[str]:
    usual = next(filter(shutil.which, ("c++", "g++", "clang++")), "c++")
    name, *options = shlex.split(os.environ.get("CXX", "")) or [usual]
    program = shutil.which(name)
    if program is None:
        raise CompilerError(
            f"the compiler '{name}' was not found. A catalogue needs a C++20 compiler: install "
            "g++ 12 or later (apt install g++, dnf install gcc-c++, or conda install "
            "cxx-compiler), or name one in the variable CXX."
        )
    return [os.path.abspath(program), *options]


def _version_of(compiler: list[str]) -> str:
    command = [*compiler, "--version"]
    done = subprocess.run(command, capture_output=True, errors="replace", check=False)
    if done.returncode != 0:
        raise CompilerError(f"this command failed:\n{shlex.join(command)}\n{done.stderr[:4000]}")
    return done.stdout


def find_toolchain(*, with_cuda: bool) -> Toolchain:
    if with_cuda and not has_cuda():
        raise CompilerError("opforge was built without CUDA, so a catalogue cannot have it")
    if with_cuda:
        require_nvrtc()
    compiler = _find_cxx()
    version = _version_of(compiler)
    common = [*compiler, "-std=c++20", "-shared", "-fPIC", "-fvisibility=hidden"]
    common += ["-DNDEBUG", f"-DOPFORGE_WITH_CUDA={int(with_cuda)}", *_setting("cxx")]
    common += [f"-I{PACKAGE / 'include'}", f"-I{PACKAGE / 'runtime'}"]
    loops = [*common, "-O3"]
    loops += [] if "clang" in version else _setting("gnu_loops")
    return Toolchain(
        identity=ascii(
            (version, platform.machine(), os.confstr("CS_GNU_LIBC_VERSION"), own_hash())
        ),
        host=_command(*common, "-O1"),
        loops=tuple(_command(*loops, f"-DOPFORGE_ISA={i}", *_setting(i)) for i in _setting("isas")),
        libraries=_command(f"-L{PACKAGE}", "-lopforge"),
        has_cuda=with_cuda,
    )


def _command(*words: str) -> Command:
    return tuple(map(os.fsencode, words))
