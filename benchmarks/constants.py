"""Refit the default fit's constants: scan each about its value, and print the errors.

python -m benchmarks.constants [names]          on the simulated scenes that need each constant
python -m benchmarks.constants --real [names]   on the real suite: geometric means of angle and RMSE

A good value lies in the middle of a flat stretch of both.
"""

import argparse
import warnings

import numpy as np

import xunmix
from tests.support.constant_cases import NEEDS, set_to
from tests.support.real_scenes import REAL_SUITE, real_case, scored
from tests.support.scores import by_pixel
from xunmix.core.constants import CONSTANTS

FACTORS = (1 / 4, 1 / 2, 1 / 1.4, 1, 1.4, 2, 4)


def real_errors(cases):
    results = [case.cube.unmix.nmf(len(case.spectra)) for case in cases]
    errors = [
        scored(result.endmembers.values, by_pixel(result.abundances), case)
        for result, case in zip(results, cases, strict=True)
    ]
    return np.exp(np.log(errors).mean(axis=0))


def scan(name, errors):
    values, rows = np.multiply(getattr(CONSTANTS, name), FACTORS), []
    for value in values:
        with set_to(name, value):
            rows.append(errors())
    cells = (f"{value:.3g}: {np.round(row, 3)}" for value, row in zip(values, rows, strict=True))
    print(name, *cells, sep="\n  ")
    print(f"  least first error at {values[np.argmin([row[0] for row in rows])]:.3g}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=list(NEEDS))
    parser.add_argument("--real", action="store_true")
    parser.add_argument("--seeds", type=int, default=6)
    options = parser.parse_args()
    warnings.simplefilter("ignore", xunmix.UnmixWarning)
    real = [real_case(name) for name in REAL_SUITE] if options.real else []
    for name in options.names:
        error, seeds = NEEDS[name].error, range(100, 100 + options.seeds)
        scan(name, lambda e=error, s=seeds: real_errors(real) if real else [np.mean([*map(e, s)])])
