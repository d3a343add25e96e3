#!/usr/bin/env python3
"""Print constraints for pip that hold each dependency at its lower bound in pyproject.toml."""

import re
import tomllib
from pathlib import Path


def main() -> None:
    text = (Path(__file__).resolve().parents[1] / "pyproject.toml").read_text("utf-8")
    project = tomllib.loads(text)["project"]
    for requirements in project["dependencies"], *project["optional-dependencies"].values():
        for requirement in requirements:
            if bounded := re.match(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement):
                print(f"{bounded[1]}=={bounded[2]}")


if __name__ == "__main__":
    main()
