"""Copies the console's libraries out of their npm packages. Change a version below, then run it:

python -m scripts.vendor_console
"""

import re
import shutil
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

VENDOR = Path(__file__).parents[1] / "services/keystate/api/console/static/vendor"


@dataclass(frozen=True)
class Library:
    folder: str
    package: str
    version: str
    licence: str
    files: dict[str, str]
    """From the path in the package to the name in the folder."""


LIBRARIES = (
    Library("preact", "preact", "11.3.0", "MIT", {"dist/preact.mjs": "preact.js", "hooks/dist/hooks.mjs": "hooks.js"}),
    Library("htm", "htm", "3.1.1", "Apache-2.0", {"dist/htm.mjs": "htm.js"}),
    Library("uplot", "uplot", "1.6.32", "MIT", {"dist/uPlot.esm.js": "uplot.js", "dist/uPlot.min.css": "uplot.css"}),
    Library(
        "dagre",
        "@dagrejs/dagre",
        "3.1.5",
        "MIT",
        {"dist/dagre.esm.js": "dagre.js", "dist/dagre.esm.js.LEGAL.txt": "dagre.esm.js.LEGAL.txt"},
    ),
    Library(
        "jsdiff",
        "diff",
        "10.0.1",
        "BSD-3-Clause",
        {f"libesm/{name}": name for name in ("diff/array.js", "diff/base.js", "util/yield.js")},
    ),
    Library(
        "inter",
        "@fontsource-variable/inter",
        "5.3.2",
        "OFL-1.1",
        {"files/inter-latin-wght-normal.woff2": "inter.woff2"},
    ),
)


def for_browsers(script: bytes) -> bytes:
    """A bare import would need an import map, which is an inline script. Source maps are not shipped."""
    script = script.replace(b'from"preact"', b'from"./preact.js"')
    return re.sub(rb"(?m)^//# sourceMappingURL=.*\n?", b"", script)


def copy(library: Library, npm: str, scratch: Path) -> None:
    command = [npm, "pack", "--silent", "--ignore-scripts", f"{library.package}@{library.version}"]
    archive = subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
    folder = scratch / "vendor" / library.folder
    with tarfile.open(scratch / archive) as package:
        for source, name in (library.files | {"LICENSE": "LICENSE"}).items():
            member = package.extractfile(f"package/{source}")
            if member is None:
                raise SystemExit(f"{source} is not a file in {archive}. Correct its path in {__file__}")
            content = member.read()
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(for_browsers(content) if name.endswith(".js") else content)


def listing() -> str:
    rows = "".join(f"| {each.folder} | `{each.package}` | {each.version} | {each.licence} |\n" for each in LIBRARIES)
    return (
        "# The console's libraries\n\n"
        "`python -m scripts.vendor_console` writes this folder. It makes the import in `preact/hooks.js` relative,\n"
        "drops the comments that point to source maps, and changes nothing else.\n\n"
        f"| folder | npm package | version | licence |\n|---|---|---|---|\n{rows}"
    )


def main() -> None:
    npm = shutil.which("npm")
    if npm is None:
        raise SystemExit("npm is not installed. It comes with Node.js")
    with tempfile.TemporaryDirectory() as scratch:
        for library in LIBRARIES:
            copy(library, npm, Path(scratch))
        shutil.rmtree(VENDOR, ignore_errors=True)
        shutil.copytree(Path(scratch, "vendor"), VENDOR)
    (VENDOR / "README.md").write_text(listing(), encoding="utf-8")


if __name__ == "__main__":
    main()
