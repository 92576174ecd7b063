"""What the examples share: their options, and how they save tables and figures."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure


def options(description: str, **numbers: tuple[int, str]) -> argparse.Namespace:
    """Read the command line. ``numbers`` adds options, each with its default and its help."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("-o", "--output", type=Path, default=Path("build/examples"))
    parser.add_argument("--quick", action="store_true", help="small scenes, and few of them")
    for name, (default, text) in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=text)
    chosen = parser.parse_args()
    chosen.output.mkdir(parents=True, exist_ok=True)
    return chosen


def save_table(table: pd.DataFrame, path: Path) -> None:
    table.to_csv(path)
    print(table.to_string(float_format="{:.3g}".format), f"Wrote {path}\n", sep="\n")


def save_figure(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=100)
    plt.close(figure)
    print(f"Wrote {path}\n")
