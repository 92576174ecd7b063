"""Print pip constraints that pin each dependency to its lower bound in pyproject.toml."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"].values()

for requirement in [*project["dependencies"], *(each for extra in extras for each in extra)]:
    if bound := re.fullmatch(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement):
        print(f"{bound[1]}=={bound[2]}")
    elif requirement in project["dependencies"]:
        raise SystemExit(f"Write the dependency {requirement!r} as name>=version.")
