"""Small files that ask for much are refused, and chunks shrink to fit a wide graph."""

import itertools
import json
import os
import struct
import tracemalloc
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from proofs import IDLE, claim, constant, contents, cuts, graph, halving, proof, zipped

import martlet as ml
from martlet.kernel import archive, chunks, effort, limits
from martlet.kernel.graph import Graph, Node
from martlet.kernel.grids import Grid
from martlet.kernel.inequality import PROBABILITY, Row
from martlet.kernel.proof import Proof, verify
from martlet.kernel.regions import Intersection, Union
from martlet.kernel.tabulation import Tabulation

FIXTURES = Path(__file__).parents[1] / "fixtures"
LOW = Row(PROBABILITY, constant(-9))


def peak(work):
    """In MiB."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def arriving(*noise, **fields):
    return claim(lambda x, u, w: 7 + 0 * x, *noise, **fields)


def wide(size, repeats=1):
    """The state, `size` times over and that `repeats` times over, and then the first of these."""
    spread = Node("gather", (0,), (np.zeros(size, np.int64),))
    return Graph((1,), (spread, Node("gather", (1,) * repeats, (np.zeros(1, np.int64),))))


def tabulated(said, cells, depth=0, sweeps=0):
    count = int(np.prod(cells.shape)) if isinstance(cells, Grid) else len(cells.at) + 1
    depths = np.full((1 if isinstance(cells, Grid) else count, said.noise_size), depth, np.int8)
    return Proof(said, IDLE, (Tabulation(PROBABILITY, cells, depths, np.zeros(count), sweeps=sweeps),))


def cube(axes, side, step, *noise, **fields):
    k, box = sum(map(len, noise)), ml.Box([0] * axes, [8] * axes)
    graphs = {"step": graph(step, axes, 1, k), "observe": graph(lambda x, w: x[:1], axes, k), "noise": noise}
    regions = {"states": box, "initial": box, "target": ml.Box([9] * axes, [9] * axes)}
    return replace(arriving(), **graphs, **regions, **fields), Grid((np.linspace(0, 8, side + 1),) * axes)


def edited(change, **members):
    document, stored = contents(archive.dumps(halving()))
    change(document["proof"])
    return zipped(document, stored | members, zipfile.ZIP_DEFLATED)


def array(count):
    return {"type": "float64", "shape": [count], "values": "zeros"}


def nested(region, depth):
    for _ in range(depth):
        region = Union((region,))
    return region


UNIT = ml.Uniform(0, 1)
GREEDY = {
    "bytes of arrays": lambda: edited(lambda p: p.update(cost=[array(2**20)] * 300), zeros=bytes(2**23)),
    "weights in a graph": lambda: edited(
        lambda p: p["policy"].update(
            nodes=[{"type": "Node", "op": "const", "args": [], "data": [array(2**20)]}] * 40
        ),
        zeros=bytes(2**23),
    ),
    "numbers in a box": lambda: edited(
        lambda p: p["claim"]["states"].update(low=array(2**20), high=array(2**20)), zeros=bytes(2**23)
    ),
    "bytes of JSON": lambda: edited(lambda p: None, **{"proof.json": b" " * (2**25 + 1)}),
    "levels of nesting": lambda: proof(arriving(target=nested(ml.Box(6, 8), 70)), LOW),
    "coordinates": lambda: proof(arriving(ml.Uniform([0] * 61, [1] * 61)), LOW),
    "parts in a region": lambda: proof(arriving(target=Union((ml.Box(6, 8),) * 4097)), LOW),
    "boxes to cover": lambda: proof(arriving(initial=Intersection((ml.Box(1, 2) | ml.Box(1, 2),) * 40)), LOW),
    "levels in a tree": lambda: proof(arriving(), LOW, edges=np.linspace(1, 7, 2**14 + 1)),
    "numbers at once (a gather)": lambda: proof(arriving(), LOW, policy=wide(2**16, 2**12)),
    "numbers at once (pieces)": lambda: proof(arriving(UNIT), LOW, policy=wide(2**16), depth=12),
    "numbers at once (smoothing)": lambda: tabulated(
        *cube(1, 4000, lambda x, u, w: sum((w[i : i + 1] for i in range(6)), x), *[ml.Uniform(0, 1e-9)] * 6)
    ),
    "moves in a table": lambda: tabulated(*cube(2, 100, lambda x, u, w: x * w, UNIT), depth=12),
    "values to sweep": lambda: tabulated(*cube(2, 40, lambda x, u, w: x, horizon=20_000), sweeps=20_000),
    "numbers to compute": lambda: proof(arriving(UNIT), LOW, edges=np.linspace(1, 2, 99), depth=12),
}
LOWERED = {"values to sweep": 2**25, "numbers to compute": 2**20}  # to keep these cases small


@pytest.mark.parametrize("what", GREEDY)
def test_a_small_file_that_asks_for_much_is_refused(what, tmp_path, monkeypatch):
    data = made if isinstance(made := GREEDY[what](), bytes) else archive.dumps(made)
    assert len(data) < 150_000
    (tmp_path / "proof.martlet").write_bytes(data)
    if what in LOWERED:
        monkeypatch.setitem(limits.LIMITS, what, LOWERED[what])
    with pytest.raises(ml.InputError, match=f"too large to check: .* {what.partition(' (')[0]}"):
        ml.check(tmp_path)


def test_a_member_is_not_unpacked_past_the_size_that_it_declares(tmp_path):
    data = bytearray(zipped({}, {"proof.json": bytes(2**25)}, zipfile.ZIP_DEFLATED))
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, 100)
    (tmp_path / "proof.martlet").write_bytes(data)

    def read():
        with pytest.raises(ml.InputError, match="Bad CRC"):
            archive.read(tmp_path / "proof.martlet")

    assert peak(read) < 4


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "proof.martlet")
    with pytest.raises(ml.InputError, match="is not a file"):
        ml.check(tmp_path)


@pytest.mark.parametrize("layout", ["cells", "table"])
def test_chunks_shrink_for_a_wide_graph(layout, monkeypatch):
    monkeypatch.setattr(effort, "CHUNK_NUMBERS", 2**17)
    monkeypatch.setattr(chunks, "THREADS", 2)
    edges = np.linspace(1, 6, 500)
    made = proof(arriving(), LOW, edges=edges)
    made = made if layout == "cells" else tabulated(arriving(horizon=1), cuts(edges), sweeps=1)
    findings = []
    assert peak(lambda: findings.append(verify(replace(made, policy=wide(2**12))))) < 40
    assert findings[0].verdict == "proved"


def test_the_largest_real_proofs_have_room():
    """8 states and as many noises, a policy of 3 x 512, a step of 20,000 operations, 50 million pairs."""
    sizes, nodes = [8, 512, 512, 512, 4], []
    for given, size in itertools.pairwise(sizes):
        layer = Node("linear", (len(nodes),), (np.zeros((size, given)), np.zeros(size)))
        nodes += [layer, Node("relu", (len(nodes) + 1,))]
    step = Graph((1,), tuple(Node("add", (i, max(i - 500, 0))) for i in range(20_000)))
    needed = effort.of(8, 16, Graph((8,), tuple(nodes[:-1])), step)
    needed.require_few(10 * 50e6)
    assert needed.chunk(2048) > 1000 and needed.chunk(2048, 4096) == 1


@pytest.mark.parametrize("name", ["stability", "grid-aslant", "horizon-tree"])
def test_a_check_gives_up_at_its_time_limit(name, monkeypatch):
    """The clock moves on by a second whenever it is read."""
    file, clock = FIXTURES / f"{name}.martlet", itertools.count()
    monkeypatch.setattr("time.monotonic", lambda: next(clock))
    records = json.dumps(contents(file.read_bytes())[0]).count('"type"')
    for timeout in (1, records + 2):  # while it reads, and while it computes
        with pytest.raises(ml.InputError, match=f"not checked within {timeout} s"):
            ml.check(file, timeout=timeout)
    assert verify(archive.read(file)).verdict == "proved"  # the deadline is gone
    with pytest.raises(ml.InputError, match="positive number of seconds"):
        ml.check(file, timeout=0)
