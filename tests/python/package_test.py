"""What users get: the wheel, its stubs, the examples and the manual's code."""

import os
import re
import sys
import tarfile
import textwrap

from support import BUILD, PROGRAM, ROOT, Case, main

sys.path.append(str(ROOT / "python" / "backend"))
import tailrace_build  # noqa: E402


class Package(Case):
    def test_pip_installs_the_build_that_is_here(self):
        site = self.folder / "site"
        self.finish(self.start(
            sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile",
            "--no-cache-dir", "--disable-pip-version-check", "--target", site,
            "--config-settings", f"build-dir={BUILD}", ROOT))
        script = self.script("""
            from importlib import metadata
            assert metadata.version("tailrace") == tailrace.__version__
            print(tailrace.__file__, tailrace.Node().copy(np.arange(3)).array())
        """)
        output = self.finish(self.start(sys.executable, script,
                                        env={**os.environ, "PYTHONPATH": str(site)}))
        self.assertEqual(output, f"{site}/tailrace/__init__.py [0 1 2]\n")
        self.assertTrue((site / "tailrace/py.typed").exists())
        self.assertTrue((site / "tailrace/_native.pyi").exists())

    def test_the_source_archive_has_the_back_end_and_all_that_cmake_enters(self):
        name = tailrace_build.build_sdist(self.folder)
        with tarfile.open(self.folder / name) as archive:
            files = {path.partition("/")[2] for path in archive.getnames()}
        self.assertLessEqual({"PKG-INFO", "pyproject.toml", "python/backend/tailrace_build.py"},
                             files)
        folders = re.findall(r"^add_subdirectory\((.*)\)", (ROOT / "CMakeLists.txt").read_text(),
                             re.M)
        self.assertIn("python", folders)
        self.assertLessEqual({f"{folder}/CMakeLists.txt" for folder in folders}, files)

    def test_the_stub_matches_the_native_module(self):
        # The rest of the package is its own stub. Following it would parse all of NumPy's again.
        (self.folder / "mypy.ini").write_text(
            f"[mypy]\nmypy_path = {ROOT}/python\nfollow_imports = skip\n")
        self.finish(self.start(sys.executable, "-m", "mypy.stubtest", "tailrace._native",
                               "--mypy-config-file", "mypy.ini"))

    def test_the_examples_do_what_they_say(self):
        examples = ROOT / "examples" / "python"
        path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
        run = self.start(PROGRAM, "run", examples / "spectrum.toml", env=os.environ | path)
        self.assertIn("409600 samples", self.finish(run))
        launch = self.start(PROGRAM, "launch", "-n", "3", sys.executable,
                            examples / "corner_turn.py")
        self.assertEqual(self.finish(launch), "peak at 5, 70\n")

    def test_the_manuals_code_runs(self):
        """A block that starts with a file's name is saved. The others run as one script."""
        manual = (ROOT / "docs" / "python.md").read_text()
        script = ""
        for kind, code in re.findall(r"^```(python|toml|console)\n(.*?)^```", manual, re.M | re.S):
            if named := re.match(r"# (\w+\.\w+)\n", code):
                (self.folder / named[1]).write_text(code)
            elif kind == "console":
                script += f"subprocess.run({code.removeprefix('$ ')!r}, shell=True, check=True)\n"
            else:
                script += textwrap.dedent(code)
        path = {"PATH": f"{BUILD}/bin:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
        (self.folder / "manual.py").write_text("import subprocess\n" + script)
        output = self.finish(self.start(sys.executable, "manual.py", env=os.environ | path))
        printed = re.findall(r"^ *print\(.*\) +# (.*)$", manual, re.M)
        self.assertGreater(len(printed), 5)
        for line in printed:
            self.assertIn(line, output.splitlines())


if __name__ == "__main__":
    main()
