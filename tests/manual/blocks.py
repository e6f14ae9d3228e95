"""Finds the manual's blocks of code. As a program, it writes those of C++ into a directory."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """Each one's language, the number of its first line, and its text."""
    text = page.read_text()
    return [(found[1], text.count("\n", 0, found.start(2)) + 1, found[2])
            for found in re.finditer(r"^```(\w*)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)]


def fragments():
    """By file name. The tutorial's are whole programs, which are built as it says."""
    return {f"{page.stem}.{number}.inc": f'#line {line} "{page.name}"\n{code}'
            for page in PAGES if page.stem != "tutorial"
            for number, (_, line, code) in enumerate(
                (block for block in blocks(page) if block[0] == "cpp"), 1)}


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    for name, text in fragments().items():
        path = Path(sys.argv[1], name)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
