"""Is the sampler exact? ``python -m benchmarks.proofs [joint] [broken] [quadrature] [gibbs]``."""

import sys

from tests.support.proofs import (
    GAMMAS,
    TARGETS,
    gibbs_test,
    joint_test,
    quadrature_test,
    volume_shrinkage,
    worst,
)


def report(name, scores):
    at = max(scores, key=lambda each: abs(scores[each]))
    print(f"| {name} | {len(scores)} | {worst(scores):.1f} | {at} |", flush=True)


def joint():
    for name, target in TARGETS.items():
        report(name, joint_test(target, 10000, seed=1))
    for name in GAMMAS:
        print(f"{name} shrinks its own measure {volume_shrinkage(TARGETS[name]):.1f} times")


def broken():
    for name, target in TARGETS.items():
        report(name, joint_test(target, 1000, seed=1, jacobian=False))


def quadrature():
    for absence in (0.0, 0.5):
        report(f"face weight {absence}", quadrature_test(absence, 50000, 32, seed=1))


def gibbs():
    for name in ("parallelepiped", "faces, brightness, tails, fixed"):
        report(name, gibbs_test(name, 15000, seed=1))


if __name__ == "__main__":
    for proof in (joint, broken, quadrature, gibbs):
        if proof.__name__ in (sys.argv[1:] or [proof.__name__]):
            print(f"\n| {proof.__name__} | Statistics | Largest z | At |\n|---|---|---|---|")
            proof()
