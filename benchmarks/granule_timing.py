"""Clocks and tables for the granule benchmark."""

import time


def seconds(job, options):
    """The time that a job takes, and what it gives."""
    clock = time.process_time if options.cpu else time.perf_counter
    start = clock()
    outcome = job()
    return clock() - start, outcome


def best_of(job, options):
    return min(seconds(job, options)[0] for _ in range(options.repeats))


def print_table(headings, rows):
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
