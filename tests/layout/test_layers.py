"""Holds the sources to the table of layers in docs/architecture.md."""

import re
import unittest
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WITHOUT_LIBTORCH = {
    "report",
    "compare",
    "results",
    "checks",
    "records",
    "checkpoint",
    "host",
    "io",
    "core",
}
LIBTORCH = {"ATen", "c10", "torch"}


def documented_layers():
    """From the top down."""
    table = (ROOT / "docs/architecture.md").read_text().split("| under `src/` |")[1]
    return re.findall(r"^\| `([\w/]+)` \|", table.split("\n\n")[0], re.M)


def sources(folder):
    paths = (ROOT / folder).rglob("*")
    code = [path for path in paths if path.suffix in (".h", ".cpp", ".cu", ".cuh")]
    return {path.relative_to(ROOT / folder).as_posix(): path.read_text() for path in code}


def layer_of(path):
    return "checks/live" if path.startswith("checks/live/") else path.split("/")[0]


def forbidden_includes(files, layers):
    for name, text in files.items():
        layer = layer_of(name)
        allowed = {"lockstep", *layers[layers.index(layer) :]}
        if layer in WITHOUT_LIBTORCH:
            allowed &= {"lockstep", *WITHOUT_LIBTORCH}
        for quote, header in re.findall(r'^#include (["<])(.*?)[">]', text, re.M):
            folder = layer_of(header)
            if folder in LIBTORCH:
                if layer in (*WITHOUT_LIBTORCH, "kernels"):
                    yield f"{name} includes {header}"
            elif (quote == '"' or folder in layers) and folder not in allowed:
                yield f"{name} includes {header}"


def types_defined_twice(files):
    """The linker would silently give both the members of one."""
    homes = defaultdict(set)
    pattern = r"^namespace ?([\w:]*) \{|^(\})  // namespace|^(?:struct|class|enum class) (\w+) [^;]"
    for name, text in files.items():
        scopes = []
        for opened, closed, defined in re.findall(pattern, text, re.M):
            if closed:
                scopes.pop()
            elif not defined:
                scopes.append(opened)
            elif all(scopes):
                homes["::".join([*scopes, defined])].add(name)
    return {name: sorted(found) for name, found in homes.items() if len(found) > 1}


class LayersTest(unittest.TestCase):
    def test_includes_point_down(self):
        files, layers = sources("src"), documented_layers()
        self.assertEqual(set(map(layer_of, files)), set(layers))
        self.assertEqual(list(forbidden_includes(files, layers)), [])

    def test_public_headers_and_benchmarks_keep_to_their_own(self):
        for name, text in sources("include").items():
            self.assertNotRegex(text, r'#include "(?!lockstep/)', name)
        for name, text in sources("bench").items():
            for header in re.findall(r'#include "(?!core/version)(.*)"', text):
                found = [(ROOT / top / header).exists() for top in ("src", "include", "bench")]
                self.assertIn(True, found, f"{name} includes {header}")

    def test_no_type_is_defined_twice(self):
        files = sources("src") | sources("include") | sources("bench")
        self.assertEqual(types_defined_twice(files), {})

    def test_the_checks_see_each_fault(self):
        files = {
            "models/up.cpp": '#include "results/manifest_file.h"\n#include "core/text.h"',
            "compare/heavy.cpp": '#include <ATen/Context.h>\n#include "engine/engine.h"',
        }
        self.assertEqual(len(list(forbidden_includes(files, documented_layers()))), 3)
        twice = "namespace lockstep {\nstruct Twice {};\n}  // namespace lockstep\n"
        self.assertIn("lockstep::Twice", types_defined_twice({"a.h": twice, "b.h": twice}))
