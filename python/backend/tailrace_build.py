"""The build back end for pip (PEP 517). It needs only the standard library, and CMake.

`--config-settings build-dir=FOLDER` builds there and keeps it; a folder that CMake has configured
already is used as it is. CMAKE_ARGS has further arguments for configuring.
"""

import base64
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# What the wheel is built from.
SOURCES = ["CMakeLists.txt", "README.md", "pyproject.toml", "cli", "cmake", "docs", "include",
           "python", "src", "web"]

Settings = dict[str, str] | None


def _version() -> str:
    text = (ROOT / "CMakeLists.txt").read_text()
    return str(re.findall(r"project\(Tailrace VERSION (\S+)", text)[0])


def _stem() -> str:
    return f"tailrace-{_version()}"


def _metadata() -> str:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return "".join(f"{key}: {value}\n" for key, value in [
        ("Metadata-Version", "2.1"), ("Name", project["name"]), ("Version", _version()),
        ("Summary", project["description"]), ("Requires-Python", project["requires-python"]),
        *(("Requires-Dist", each) for each in project["dependencies"])])


def _tag() -> str:
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    return f"{python}-{python}{sys.abiflags}-{re.sub('[-.]', '_', sysconfig.get_platform())}"


def _cmake(*arguments: str | Path) -> None:
    if shutil.which("cmake") is None:
        sys.exit("Tailrace is built with CMake, which is not installed: see docs/python.md")
    if subprocess.run(["cmake", *arguments]).returncode != 0:
        sys.exit("CMake failed, as it says above. docs/python.md lists what the build needs.")


def _build(build: Path, prefix: Path) -> Path:
    """Returns the installed package."""
    if not any((build / name).exists() for name in ("build.ninja", "Makefile")):
        _cmake("-S", ROOT, "-B", build, *(["-GNinja"] if shutil.which("ninja") else []),
               "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG",
               "-DTAILRACE_PYTHON=REQUIRED", "-DTAILRACE_EXAMPLES=OFF", "-DTAILRACE_INSTALL=OFF",
               f"-DPython3_EXECUTABLE={sys.executable}",
               *shlex.split(os.environ.get("CMAKE_ARGS", "")))
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
    _cmake("--build", build, "--target", "tailrace_python", "--parallel", jobs)
    _cmake("--install", build / "python", "--component", "python", "--strip", "--prefix", prefix)
    modules = list(prefix.glob(f"**/tailrace/_native{sysconfig.get_config_var('EXT_SUFFIX')}"))
    if not modules:
        sys.exit(f"{build} is configured for another Python than {sys.executable}")
    return modules[0].parent


def _pack(package: Path, wheel: Path) -> None:
    info = f"{_stem()}.dist-info"
    files = {f"tailrace/{path.name}": path.read_bytes() for path in sorted(package.iterdir())}
    files[f"{info}/METADATA"] = _metadata().encode()
    files[f"{info}/WHEEL"] = ("Wheel-Version: 1.0\nGenerator: tailrace_build\n"
                              f"Root-Is-Purelib: false\nTag: {_tag()}\n").encode()
    record = ""
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        record += f"{name},sha256={digest},{len(data)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=1)


def prepare_metadata_for_build_wheel(metadata_directory: str,
                                     config_settings: Settings = None) -> str:
    """With this, pip finds a missing NumPy before the build and not after it."""
    info = Path(metadata_directory, f"{_stem()}.dist-info")
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text(_metadata())
    return info.name


def build_wheel(wheel_directory: str, config_settings: Settings = None,
                metadata_directory: str | None = None) -> str:
    name = f"{_stem()}-{_tag()}.whl"
    with tempfile.TemporaryDirectory(prefix="tailrace-wheel-") as scratch:
        build = Path((config_settings or {}).get("build-dir") or Path(scratch, "build")).resolve()
        _pack(_build(build, Path(scratch, "prefix")), Path(wheel_directory, name))
    return name


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    name = f"{_stem()}.tar.gz"
    with (tarfile.open(Path(sdist_directory, name), "w:gz", compresslevel=1) as archive,
          tempfile.TemporaryDirectory() as scratch):
        for source in SOURCES:
            archive.add(ROOT / source, f"{_stem()}/{source}",
                        filter=lambda entry: None if "__pycache__" in entry.name else entry)
        Path(scratch, "PKG-INFO").write_text(_metadata())
        archive.add(Path(scratch, "PKG-INFO"), f"{_stem()}/PKG-INFO")
    return name
