"""Other platforms on a Linux machine. Each takes its Python from conda-forge and its wheels from PyPI."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
PACKAGES = [
    *tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"],
    *("pytest", "colorama", "hypothesis", "ml_dtypes"),
]


def tool(name):
    return shutil.which(name) or sys.exit(f"`{name}` is not installed. See docs/platforms.md.")


class Guest:
    is_slow, can_run = False, True
    conda: tuple = ()
    wheels: tuple = ()
    site = ""

    def __init__(self, folder):
        self.folder, stamp = folder, folder / "installed"
        recipe = repr((self.conda, self.wheels, PACKAGES, str(ROOT)))
        if not stamp.exists() or stamp.read_text() != recipe:
            shutil.rmtree(folder, ignore_errors=True)
            folder.parent.mkdir(parents=True, exist_ok=True)
            self.install()
            stamp.write_text(recipe)

    def install(self):
        create = tool("micromamba"), "create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix", self.folder
        subprocess.run([*create, *self.conda], check=True, stdout=subprocess.DEVNULL)
        pip = sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"
        subprocess.run(
            [*pip, "--only-binary=:all:", "--target", self.folder / self.site, *self.wheels, *PACKAGES], check=True
        )
        (self.folder / self.site / "hybrid.pth").write_text(self.path(ROOT))

    def path(self, path):
        return str(path)

    def launcher(self):
        return [self.folder / "bin/python"], {}

    def python(self, *args):
        command, variables = self.launcher()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "HYBRID"))}
        variables |= {"PYTHONPYCACHEPREFIX": self.path(self.folder / "bytecode")}
        variables |= {"HYBRID_CACHE_DIR": self.path(self.folder / "cache")}
        pipes = {"input": "", "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}  # Wine needs all three
        return subprocess.run(
            [*command, *args], cwd=ROOT, env=inherited | variables, errors="replace", timeout=3000, **pipes
        )


class Arm(Guest):
    is_slow = True
    conda = "--platform=linux-aarch64", "python=3.13", "sysroot_linux-aarch64=2.28", "libstdcxx"
    wheels = "--python-version=3.13", *(f"--platform=manylinux{tag}_aarch64" for tag in ("_2_28", "_2_27", "2014"))
    site = "lib/python3.13/site-packages"

    def install(self):
        """The script takes itself for `sys.executable`, so that tests can start processes."""
        super().install()
        folder, script = self.folder, self.folder / "bin/emulated"
        qemu = [tool("qemu-aarch64"), "-cpu", "neoverse-n1", "-L", f"{folder}/aarch64-conda-linux-gnu/sysroot"]
        qemu += ["-E", f"LD_LIBRARY_PATH={folder}/lib", "-0", str(script), f"{folder}/bin/python3.13"]
        script.write_text(f'#!/bin/sh\nexec {shlex.join(qemu)} "$@"\n')
        script.chmod(0o755)

    def launcher(self):
        return [self.folder / "bin/emulated"], {}


class Windows(Guest):
    can_run = platform.machine() == "x86_64"  # Wine emulates no processor
    conda = "--platform=win-64", "python=3.13"
    wheels = "--python-version=3.13", "--platform=win_amd64"
    site = "Lib/site-packages"

    def install(self):
        super().install()
        self.python("-c", "")  # Wine's first start, which two processes must not share

    def path(self, path):
        return f"Z:{path}"

    def launcher(self):
        return [tool("wine"), self.folder / "python.exe"], {
            "WINEPREFIX": str(self.folder / "wine"),
            "WINEDEBUG": "-all",
            "WINEPATH": self.path(self.folder / "Library/bin"),
            # Microsoft's own C library, and none of what would ask questions or hang.
            "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe,wbemprox=;ucrtbase=n,b",
        }


class FreeThreaded(Guest):
    conda = "python=3.14", "python-freethreading"
    wheels = (
        *("--python-version=3.14", "--abi=cp314t"),
        *(f"--platform=manylinux{tag}_{platform.machine()}" for tag in ("_2_28", "_2_27", "2014")),
    )
    site = "lib/python3.14t/site-packages"


class WithoutGate(Guest):
    """This Python, taken for one whose objects the gate does not know."""

    def install(self):
        self.folder.mkdir()

    def python(self, flag, module, *args):
        disguise = "from hybrid.codegen.loading import interpreter; interpreter.gate_files = lambda: ()"
        return super().python(
            "-c", f"{disguise}; import runpy; runpy.run_module({module!r}, run_name='__main__')", *args
        )

    def launcher(self):
        return [sys.executable], {}


GUESTS = {"aarch64": Arm, "windows": Windows, "free-threaded": FreeThreaded, "without-gate": WithoutGate}
