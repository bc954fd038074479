"""Checks the manual against the tree.

    check_manual.py code            a block equals its source file, which all C++ in the README
                                    and the tutorial must name
    check_manual.py links           every relative link and anchor in a Markdown file exists
    check_manual.py output PROGRAM  the program prints what the tutorial says

A page names what a fenced block repeats in a comment on the line above it:
`<!-- source: PATH -->` or `<!-- output: PROGRAM -->`.
"""

import difflib
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

ROOT = Path(__file__).resolve().parents[2]
TUTORIAL = "docs/tutorial.md"

BLOCK = re.compile(
    r"^(?:<!-- (?P<kind>source|output): (?P<name>\S+) -->\n)?"
    r"(?P<indent> *)```(?P<language>\S*)\n(?P<text>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)


def difference(page: str, shown: str, name: str, actual: str) -> str:
    lines = difflib.unified_diff(shown.splitlines(True), actual.splitlines(True), page, name)
    return f"{page} differs from {name}:\n{''.join(lines)}"


def check_code(root: Path) -> Iterator[str]:
    sources = set()
    for path in pages(root):
        page = str(path.relative_to(root))
        for block in BLOCK.finditer(path.read_text("utf-8")):
            if block["kind"] == "source":
                source = root / block["name"]
                sources.add(source)
                actual = source.read_text("utf-8") if source.is_file() else ""
                if block["text"] != actual:
                    yield difference(page, block["text"], block["name"], actual)
            elif page in ("README.md", TUTORIAL) and block["language"] in ("cpp", "c++"):
                yield f"{page} has C++ with no <!-- source: PATH --> above it:\n{block['text']}"
    for source in sorted(set(root.glob("examples/tutorial/*.cpp")) - sources):
        yield f"No page shows {source.relative_to(root)}"


def check_output(root: Path, program: Path) -> Iterator[str]:
    blocks = BLOCK.finditer((root / TUTORIAL).read_text("utf-8"))
    shown = "".join(block["text"] for block in blocks if block["name"] == program.name)
    ended = subprocess.run([program], stdout=subprocess.PIPE, text=True, timeout=120, check=False)
    if ended.returncode != 0:
        yield f"{program.name} exited with {ended.returncode}"
    if ended.stdout != shown:
        yield difference(TUTORIAL, shown, program.name, ended.stdout)


def pages(root: Path) -> Iterator[Path]:
    """The Markdown files, apart from those in hidden folders and build trees."""
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = [
            name
            for name in sorted(subfolders)
            if not name.startswith(".")
            and name != "build"
            and not any(Path(folder, name, x).exists() for x in ("CMakeCache.txt", "pyvenv.cfg"))
        ]
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(".md"))


def prose(page: Path) -> str:
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page: Path) -> set[str]:
    """The names that GitHub gives the page's headings."""
    found = set()
    for heading in re.findall(r"^#+ +(.*)$", prose(page), re.MULTILINE):
        words = re.sub(r"\]\([^)]*\)", "", heading).strip().lower()
        name = first = re.sub(r"[^\w\- ]", "", words).replace(" ", "-")
        repeats = 0
        while name in found:
            repeats += 1
            name = f"{first}-{repeats}"
        found.add(name)
    return found


def check_links(root: Path) -> Iterator[str]:
    for page in pages(root):
        text = re.sub(r"`[^`\n]*`", "", prose(page))
        links = re.findall(r"\]\(([^)\s]+)[^)]*\)", text)
        links += re.findall(r"^\[[^]]+\]: +(\S+)", text, re.MULTILINE)
        for link in links:
            if re.match(r"[a-z]+:", link):
                continue
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            if not target.exists():
                yield f"{page.relative_to(root)}: {link}: there is no such file"
            elif anchor and target.suffix == ".md" and anchor not in anchors(target):
                yield f"{page.relative_to(root)}: {link}: there is no such heading"


def main(arguments: list[str]) -> int:
    if arguments == ["code"]:
        problems = list(check_code(ROOT))
    elif arguments == ["links"]:
        problems = list(check_links(ROOT))
    elif len(arguments) == 2 and arguments[0] == "output":
        problems = list(check_output(ROOT, Path(arguments[1])))
    else:
        print(__doc__, file=sys.stderr)
        return 2
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
