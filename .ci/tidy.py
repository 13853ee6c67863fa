"""Runs clang-tidy on every .cpp file, or on the folders named: tidy.py BUILD_DIR [FOLDER...]

Nearly all of clang-tidy's time goes on the headers of ATen, GoogleTest and JSON. So files that
share their flags are included into one translation unit, which reads those headers once. A file
whose private names clash with another's is put off to a further unit.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCE_FOLDERS = ("src", "tests", "bench", "docs/examples")
CLANG_TIDY = os.environ.get("CLANG_TIDY", "clang-tidy-14")
DIAGNOSTIC_START = re.compile(r"^(?=(?:[^\n]+:\d+:\d+: )?(?:error|warning): )", re.M)
# Without -Werror, only what does not compile is an "error" of the compiler's. The rest are g++'s.
LEFT_OUT = {"-Werror", "-fno-ipa-cp", "-fno-ipa-sra", "-Wno-subobject-linkage"}

Flags = tuple[str, ...]


def compile_flags(build: Path) -> dict[Path, Flags]:
    flags: dict[Path, Flags] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        unit = Path(entry["file"])
        if "-fsanitize=address,undefined" in words or unit.suffix == ".cu":
            continue
        own = tuple(word for word in words[1 : words.index("-o")] if word not in LEFT_OUT)
        united = re.findall(r'#include "(.*)"', unit.read_text()) if unit.suffix == ".cxx" else []
        flags |= {Path(source).resolve(): own for source in united or [unit]}
    return flags


def group_by_flags(build: Path, folders: list[str]) -> dict[Flags, list[Path]]:
    known = compile_flags(build)

    def flags_of(source: Path) -> Flags:
        if source in known:
            return known[source]
        # This build leaves the file out, so it borrows the flags of a folder like its own.
        like = {"kernels": "src/kernels/plan", "fuzz": "tests/results"}
        folder = next((like[part] for part in source.parts[-3:] if part in like), "src/engine")
        borrowed = next(flags for path, flags in known.items() if path.parent == ROOT / folder)
        if source.name.endswith("_neon.cpp"):
            return (*borrowed, "--target=aarch64-linux-gnu")
        return borrowed

    groups = defaultdict(list)
    for folder in folders:
        for source in sorted((ROOT / folder).rglob("*.cpp")):
            groups[flags_of(source)].append(source)
    return groups


def leading_includes(source: Path) -> Iterator[str]:
    for line in source.read_text().splitlines():
        if match := re.match(r'#include (["<](.*?)[">])', line):
            beside = source.parent / match[2]
            yield f'#include "{beside}"\n' if beside.is_file() else f"#include {match[1]}\n"
        elif line and not line.startswith("//"):
            return


def diagnose(sources: list[Path], flags: Flags) -> list[str]:
    """Returns each diagnostic with its notes."""
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        # Headers go first, where no file's private names can change their meaning.
        unit.writelines(dict.fromkeys(line for path in sources for line in leading_includes(path)))
        unit.writelines(f'#include "{source}"\n' for source in sources)
        unit.flush()
        command = [CLANG_TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", unit.name, "--"]
        # g++ judges shadowing file by file; here one file's names would shadow another's.
        command += [*flags, "-ferror-limit=0", "-Wno-shadow", "-Wno-unknown-pragmas"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    diagnostics = [text for text in DIAGNOSTIC_START.split(done.stdout) if text.strip()]
    if done.returncode != 0 and not diagnostics:
        return [f"error: {CLANG_TIDY} exited with status {done.returncode}\n{done.stderr}"]
    return diagnostics


def check(sources: list[Path], flags: Flags) -> set[str]:
    start = time.monotonic()
    diagnostics = diagnose(sources, flags)
    where = sources[0].relative_to(ROOT)
    print(f"{time.monotonic() - start:4.0f} s  {len(sources)} files from {where}", flush=True)
    errors = [text for text in diagnostics if "[clang-diagnostic-error]" in text]
    if not errors or len(sources) == 1:
        return set(diagnostics)

    def blamed(diagnostic: str) -> Path | None:
        return next((path for path in reversed(sources) if f"{path}:" in diagnostic), None)

    # An error that involves no source file lies in a header, and is reported as it stands.
    suspects = {path for error in errors if (path := blamed(error))}
    findings = {text for text in diagnostics if blamed(text) not in suspects}
    # The first file has nothing before it to clash with, so its errors are its own.
    if sources[0] in suspects:
        findings |= {text for text in diagnostics if blamed(text) == sources[0]}
    put_off = [source for source in sources[1:] if source in suspects]
    return findings | (check(put_off, flags) if put_off else set())


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    groups = group_by_flags(Path(sys.argv[1]), sys.argv[2:] or list(SOURCE_FOLDERS))
    largest_first = sorted(groups, key=lambda flags: -len(groups[flags]))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda flags: check(groups[flags], flags), largest_first)
        findings = sorted({text for result in results for text in result})
    print(*findings, sep="", end="")
    print(f"clang-tidy: {len(findings)} findings in {sum(map(len, groups.values()))} files")
    return 1 if findings or not groups else 0


if __name__ == "__main__":
    sys.exit(main())
