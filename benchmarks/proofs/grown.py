"""Write proofs that differ in one size alone, for timing the kernel: python grown.py FOLDER"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from martlet.kernel import archive
from martlet.kernel.grids import Grid
from martlet.kernel.proof import Proof
from martlet.kernel.tabulation import Tabulation
from martlet.learning.networks import Mlp
from martlet.model.precision import float64
from martlet.verbs.loading import as_problem

CASES = {  # cells a side, units in each of two layers, and steps
    "base": (316, 32, 50),
    "cells": (1000, 32, 50),
    "weights": (316, 107, 50),
    "horizon": (316, 32, 500),
}


def main(folder):
    with float64():
        claim = as_problem("shortcut", None).claim
    for name, (side, width, horizon) in CASES.items():
        network = Mlp(np.zeros(2), np.ones(2), np.ones(2), claim.actions, width)
        grid = Grid((np.linspace(-1, 1, side + 1),) * 2)
        table = Tabulation("probability", grid, np.zeros((1, 2), np.int8), np.zeros(side**2), 10, horizon)
        policy = network.graph(network.fresh(np.random.default_rng(0)))
        (folder / f"{name}.martlet").write_bytes(
            archive.dumps(Proof(replace(claim, horizon=horizon), policy, (table,)))
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
