"""Compiles a catalogue's generated sources to a plugin, with the compiler alone."""

import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

PACKAGE = Path(__file__).parent
BUILD: dict[str, str] = json.loads((PACKAGE / "build.json").read_text())  # Its lists are CMake's.
LIBRARY = "plugin.so"

# Two versions of one catalogue share all other names, and must not be bound to each other.
_EXPORTS = "{ global: opforge_catalogue; local: *; };\n"


class CompilerError(RuntimeError):
    """A compiler is missing, or has failed."""

    __module__ = "opforge"


def _setting(name: str) -> list[str]:
    return BUILD[name].split(";") if BUILD[name] else []


def has_cuda() -> bool:
    return BUILD["with_cuda"] == "ON"


@dataclass(frozen=True)
class Compiler:
    command: list[str]
    version: str


def _compiler(command: Sequence[str], advice: str) -> Compiler:
    program = shutil.which(command[0])
    if program is None:
        raise CompilerError(f"the compiler '{command[0]}' was not found. {advice}")
    found = [os.path.abspath(program), *command[1:]]
    return Compiler(found, _run([*found, "--version"]))


def find_cxx() -> Compiler:
    usual = next(filter(shutil.which, ("c++", "g++", "clang++")), "c++")
    advice = (
        "A catalogue needs a C++20 compiler: install g++ 12 or later (apt install g++, "
        "dnf install gcc-c++, or conda install cxx-compiler), or name one in the variable CXX."
    )
    return _compiler(shlex.split(os.environ.get("CXX", "")) or [usual], advice)


def find_nvcc() -> Compiler:
    if not has_cuda():
        raise CompilerError("opforge was built without CUDA, so a catalogue cannot have it")
    if BUILD["nvcc_stand_in"]:
        return _compiler([BUILD["nvcc_stand_in"]], "Build the preset `emulated` again.")
    in_toolkit = os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin/nvcc")
    advice = (
        "CUDA kernels need it: install the CUDA Toolkit 12.1 or later, or name its folder in the "
        "variable CUDA_HOME. With cuda=False the catalogue loads for the CPU alone."
    )
    is_on_path = "CUDA_HOME" not in os.environ and shutil.which("nvcc")
    return _compiler(["nvcc" if is_on_path else in_toolkit], advice)


def _run(command: Sequence[str], folder: Path | None = None) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace", check=False)
    if done.returncode != 0:
        raise CompilerError(f"this command failed:\n{shlex.join(command)}\n{done.stderr[:4000]}")
    return done.stdout


def _architecture_flag(architecture: str) -> str:
    """From CMake's spelling, such as 80, 90-real or native."""
    found = re.fullmatch(r"(\d+\w?)(?:-(real|virtual))?", architecture)
    if found is None:
        return f"-arch={architecture}"
    number, kind = found.groups()
    codes = [f"compute_{number}"] * (kind != "real") + [f"sm_{number}"] * (kind != "virtual")
    return f"--generate-code=arch=compute_{number},code=[{','.join(codes)}]"


def architectures_for(capabilities: Iterable[int], nvcc: Compiler) -> list[str]:
    """For GPUs of these compute capabilities, in CMake's spelling. Without any, the build's own."""
    known = [
        int(number)
        for number in re.findall(r"compute_(\d+)", _run([*nvcc.command, "--list-gpu-arch"]))
    ]

    def serving(capability: int) -> str:
        if capability < min(known):
            raise CompilerError(
                f"{nvcc.command[0]} cannot compile for a GPU of compute capability "
                f"{capability / 10}. Name an older toolkit in the variable CUDA_HOME, or hide that "
                "GPU with CUDA_VISIBLE_DEVICES."
            )
        # For a GPU that is newer than the toolkit, the driver compiles the PTX.
        nearest = max(number for number in known if number <= capability)
        return f"{nearest}-real" if nearest == capability else f"{nearest}-virtual"

    return sorted(set(map(serving, capabilities))) or _setting("cuda_architectures")


@dataclass(frozen=True)
class Toolchain:
    cxx: Compiler
    nvcc: Compiler | None = None
    architectures: Sequence[str] = ()

    def build(self, folder: Path, on_progress: Callable[[int, int], None]) -> None:
        """Makes the library in a folder of generated sources."""
        commands = self._compilations(folder)
        objects = [f"{index}.o" for index in range(len(commands))]
        steps = len(commands) + 1
        on_progress(0, steps)
        pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        try:
            jobs = [
                pool.submit(_run, [*command, "-o", name], folder)
                for command, name in zip(commands, objects, strict=True)
            ]
            for done, job in enumerate(as_completed(jobs), 1):
                job.result()
                on_progress(done, steps)
        finally:
            pool.shutdown(cancel_futures=True)
        (folder / "exports.map").write_text(_EXPORTS)
        options = ["-shared", "-Xlinker", "--version-script=exports.map", "-o", LIBRARY]
        linker = self._nvcc_command() or self.cxx.command
        _run([*linker, *options, *objects, f"-L{PACKAGE}", "-lopforge"], folder)
        for name in objects:
            (folder / name).unlink()
        on_progress(steps, steps)

    def _nvcc_command(self) -> list[str]:
        """nvcc takes the host's compiler as one word. In CXX that is the last one before a flag."""
        *_, host = itertools.takewhile(lambda word: not word.startswith("-"), self.cxx.command)
        return [*self.nvcc.command, f"-ccbin={host}"] if self.nvcc else []

    def _compilations(self, folder: Path) -> list[list[str]]:
        """The slowest come first."""

        def sources(pattern: str) -> list[str]:
            return sorted(str(path.relative_to(folder)) for path in folder.glob(pattern))

        common = ["-c", "-DNDEBUG", f"-DOPFORGE_WITH_CUDA={int(self.nvcc is not None)}"]
        common += ["-Iinclude", f"-I{PACKAGE / 'include'}", f"-I{PACKAGE / 'runtime'}"]
        cxx = [*self.cxx.command, *common, "-std=c++20", "-fPIC", *_setting("cxx")]
        commands = []
        if self.nvcc is not None:
            targets = map(_architecture_flag, self.architectures)
            nvcc = [*self._nvcc_command(), *common, "-Xcompiler=-fPIC", *_setting("cuda"), *targets]
            commands += [[*nvcc, source] for source in sources("cuda/*.cu")]
        commands += [[*cxx, "-O2", source] for source in reversed(sources("host/*.cc"))]
        loops = [*cxx, "-O3", *([] if "clang" in self.cxx.version else _setting("gnu_loops"))]
        for isa in _setting("isas"):
            flags = [*loops, f"-DOPFORGE_ISA={isa}", *_setting(isa)]
            commands += [[*flags, source] for source in sources("cpu/*.cc")]
        return commands
