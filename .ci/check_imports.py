#!/usr/bin/env python3
"""Fail if files import each other in a circle, or an operation imports another's inner parts.

Imports for types, and those within functions, count too.
"""

import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

import grimp

_OPERATIONS = "voxwave.ops."


def faults(imports: dict[str, set[str]]) -> Iterator[str]:
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        yield f"these import each other in a circle: {' <- '.join(error.args[1])}"
    for module, imported in sorted(imports.items()):
        for other in sorted(imported):
            if _reaches_into_another_operation(module, other):
                yield f"{module} imports {other}; only ops.shared and another's step are open to it"


def _reaches_into_another_operation(module: str, other: str) -> bool:
    if not (module.startswith(_OPERATIONS) and other.startswith(_OPERATIONS)):
        return False
    own = module.removeprefix(_OPERATIONS).split(".")[0]
    folder, *rest = other.removeprefix(_OPERATIONS).split(".")
    return folder not in (own, "shared") and (own == "shared" or rest != ["step"])


def main() -> None:
    graph = grimp.build_graph("voxwave", "voxwave_cli", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    found = list(faults(imports))
    print("\n".join(found) or f"{len(imports)} modules import in one direction")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
