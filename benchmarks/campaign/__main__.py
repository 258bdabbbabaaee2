"""Run the campaign from the repository's root, and print its summary. The exit code is 1 if it finds a fault.

    python -m benchmarks.campaign --cases 2000 --log campaign.jsonl
    python -m benchmarks.campaign --cases 200 --mutants

A run goes on from the records in its log, so give a new log after any change to Martlet.
"""

import argparse
import json
import sys
from contextlib import nullcontext
from pathlib import Path

from . import summary
from .cases import kind_of
from .mutants import MUTANTS, planted
from .running import run


class Log:
    """One record a line. Without a path, nothing is kept."""

    def __init__(self, path):
        self._path, self._known = path, {}
        text = path.read_text() if path and path.exists() else ""
        whole = text[: text.rfind("\n") + 1]
        if whole != text:  # a run was stopped in the middle of a line
            path.write_text(whole)
        for key, record in map(json.loads, whole.splitlines()):
            self._known[tuple(key)] = record

    def record(self, seed, public=False, mutant=None):
        if (key := (seed, public, mutant)) not in self._known:
            with planted(mutant) if mutant else nullcontext():
                self._known[key] = run(seed, public)
            if self._path:
                with self._path.open("a") as file:
                    print(json.dumps([key, self._known[key]]), file=file)
        return self._known[key]


def hunt(log, seeds, mutant):
    """The records up to the first that shows the fault, of the cases that can meet it."""
    records = []
    for seed in seeds:
        if kind_of(seed)[1] in MUTANTS[mutant].routes:
            records.append(log.record(seed, mutant=mutant))
            if summary.unsound(records[-1]):
                break
    return records


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--public", type=int, default=0, help="how many further cases go through ml.verify")
    parser.add_argument("--mutants", action="store_true", help="plant each fault, and run until it is found")
    parser.add_argument("--log", type=Path, help="a file of records, to resume from")
    options = parser.parse_args(arguments)
    log, end = Log(options.log), options.first + options.cases
    if options.mutants:
        print(summary.mutants({name: hunt(log, range(options.first, end), name) for name in MUTANTS}))
        return 0
    records = [log.record(seed, public=seed >= end) for seed in range(options.first, end + options.public)]
    print(summary.campaign(records))
    return int(any(record["faults"] for record in records))


if __name__ == "__main__":
    sys.exit(main())
