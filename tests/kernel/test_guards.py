"""Each check refuses by itself what it is there for, even where a later one would too."""

import math
import sys
from dataclasses import replace

import numpy as np
import pytest
from proofs import IDLE, claim, constant, contents, cuts, graph, halving, proof, table, zipped

from martlet.errors import InputError
from martlet.kernel import additive, archive, chunks, constants, effort, limits, records, smoothing
from martlet.kernel.certificates import Certificate, Table
from martlet.kernel.claim import MAX_HORIZON, SAFETY, STABILITY
from martlet.kernel.graph import Graph, Node
from martlet.kernel.grids import Grid
from martlet.kernel.inequality import PROBABILITY, STEPS, Inequality, Row
from martlet.kernel.noise import MAX_REACH, Uniform
from martlet.kernel.partition import Partition
from martlet.kernel.proof import Proof, verify
from martlet.kernel.regions import Ball, Box
from martlet.kernel.tabulation import COST, Sweep, Tabulation

SAID = claim(lambda x, u, w: 7 + w, Uniform(0, 0.5), cost=graph(lambda x, u: 1.0, 1, 1))
LOW = Row(PROBABILITY, constant(-9))
GOOD = proof(SAID, LOW)
GRID = Grid((np.array([0.0, 6, 8]),))
TABLE = Tabulation(PROBABILITY, GRID, np.zeros((1, 1), np.int8), np.array([0.01, 0]))
ONES, NEG, TWO_OUTPUTS = np.ones((1, 1)), Node("neg", (0,)), graph(lambda x: x + np.zeros(2), 1)
INDEX, VECTOR = np.zeros(1, np.int64), np.ones(1)


def node(op, *data):
    return Graph((1,), (Node(op, () if op == "const" else (0,), data),))


def sweep(said=SAID, **changes):
    return Sweep(said, IDLE, replace(TABLE, **changes))


def with_parameter(step):
    """A true proof about a state and one more coordinate, if only `step` keeps that constant."""
    box = Box([0, 0], [8, 8])
    graphs = {"step": graph(step, 2, 1, 0), "observe": graph(lambda x, w: x[:1], 2, 0)}
    said = replace(claim(lambda x, u, w: x), **graphs, states=box, initial=box, target=box, parameters=1)
    return proof(said, Row(PROBABILITY, Table(box, cuts(), -VECTOR)))


class Stranger(Certificate):
    fits = __call__ = None


REFUSED = [
    ("not a box", lambda: replace(SAID, states=Uniform(0, 8))),
    ("not a box", lambda: replace(SAID, states=Uniform(0, 8), actions=Uniform(0, 8))),
    ("no target", lambda: replace(SAID, target=None)),
    ("no target", lambda: replace(SAID, kind=SAFETY)),
    *(("horizon", lambda h=h: replace(SAID, horizon=h)) for h in (0, 2.0, MAX_HORIZON + 1)),
    ("horizon", lambda: replace(SAID, kind=STABILITY, probability=1.0, horizon=2)),
    *(("parameters", lambda p=p: replace(SAID, parameters=p)) for p in (-1, 0.0, 1)),
    ("`cost`", lambda: replace(SAID, cost=IDLE)),
    ("reaches outside", lambda: replace(SAID, initial=Ball(7, 1.5))),
    ("later value", lambda: Graph((1,), (Node("neg", (False,)),))),
    *(("`gather`", lambda at=at: node("gather", at)) for at in (np.zeros(1), INDEX[None], INDEX[:0])),
    *(("`linear`", lambda b=b: node("linear", ONES, b)) for b in (INDEX, ONES, np.inf * VECTOR)),
    *(("`const`", lambda values=values: node("const", values)) for values in (ONES, VECTOR[:0])),
    *(("invalid input", lambda n=n: Graph((1, n), (NEG,))) for n in (-1, 1.0)),
    ("no output", lambda: Graph((1,), ())),
    ("no output", lambda: Graph((0,), (NEG,))),
    *(("do not rise", lambda e=e: Grid((e,))) for e in (np.arange(3), np.arange(4.0).reshape(2, 2))),
    ("level is not", lambda: Row(STEPS, constant(0), 1, 1.0)),
    ("stage is not", lambda: Row(STEPS, constant(0), 1.0, 1)),
    ("wrong shapes", lambda: Partition(INDEX[None], INDEX[None], ONES)),
    ("wrong shapes", lambda: Partition(INDEX[:0], INDEX, VECTOR)),
    ("outside its cell", lambda: cuts([-1]).cells(*SAID.whole)),
    ("undefined", lambda: cuts([1]).finder(np.nan * ONES, np.nan * ONES)),
    ("lacks values", lambda: Table(SAID.states, cuts(), INDEX).fits(1)),
    ("open side", lambda: Box(-np.inf, -np.inf)),
    ("one number", lambda: Ball(0, [1, 1])),
    ("`norm`", lambda: Ball(0, 1, np.array([2]))),
    ("policy", lambda: Inequality(SAID, TWO_OUTPUTS, LOW)),
    ("policy", lambda: Sweep(SAID, TWO_OUTPUTS, TABLE)),
    ("policy", lambda: verify(Proof(SAID, TWO_OUTPUTS, ()))),
    ("split wrongly", lambda: Inequality(SAID, IDLE, LOW).bounds(ONES, ONES, np.full((1, 1), 13, np.int8))),
    ("unknown kind", lambda: replace(TABLE, kind=STEPS)),
    ("no cells", lambda: replace(TABLE, cells=None)),
    ("negative", lambda: replace(TABLE, values=np.zeros(2, np.float32))),
    ("whole number", lambda: replace(TABLE, sweeps=1.0)),
    ("another kind", lambda: verify(replace(GOOD, cost=TABLE))),
    ("wrong type", lambda: verify(replace(GOOD, obligations=list(GOOD.obligations)))),
    ("wrong type", lambda: verify(proof(SAID, Row(PROBABILITY, Stranger())))),
    ("wrong type", lambda: records.require_fields(Graph, {"inputs": [1]})),
    ("parameters change", lambda: verify(with_parameter(lambda x, u, w: 0.5 * x))),
    ("no initial state", lambda: verify(proof(replace(SAID, initial=Box(1, 2) & Box(3, 4)), LOW))),
    ("no initial state", lambda: sweep().meeting(Box(1, 2) & Box(3, 4))),
    ("no initial state", lambda: sweep().meeting(~Box(-1, 9))),
]


@pytest.mark.parametrize(("message", "make"), REFUSED, ids=[message for message, _ in REFUSED])
def test_what_is_malformed_is_refused(message, make):
    with pytest.raises(InputError, match=message):
        make()


def test_the_ends_of_each_range_are_allowed():
    assert replace(SAID, horizon=MAX_HORIZON).horizon == MAX_HORIZON
    assert [replace(LOW, reach=reach).reach for reach in (1, MAX_REACH)] == [1, MAX_REACH]
    assert replace(SAID, initial=SAID.states, probability=0.5).allowed_failure == 0.5
    assert repr(Ball(0, 0)) == "Ball([0.0], 0.0)"
    assert limits.require_at_most("axes in a grid", limits.LIMITS["axes in a grid"]) is None
    assert verify(with_parameter(lambda x, u, w: x)).verdict == "proved"


def test_a_ball_may_overhang_by_a_rounding_error():
    for states, ball in ((Box(0, 0.3), Ball(0.2, 0.1)), (Box(-0.3, 0), Ball(-0.2, 0.1))):
        assert replace(SAID, states=states, initial=ball).initial is ball


def test_a_proof_that_leaves_the_starts_open_gives_no_bound():
    assert "does not divide the starts" in verify(replace(GOOD, starts=None)).reason
    finding = verify(replace(GOOD, cost=replace(TABLE, kind=COST, values=np.full(2, np.inf))))
    assert "does not cover the starts" in finding.reason and finding.failure_bound is None


def test_what_depends_on_a_parameter():
    states = Box([0, 0], [8, 8])
    assert not constants.ignores(Box([0, 1], [8, 8]), states, 1)
    mixing = Graph((2,), (Node("linear", (0,), (np.ones((2, 2)), np.zeros(2))),))
    assert constants.origins(mixing, 1).tolist() == [constants.MIXED] * 2
    assert constants.origins(Graph((2,), (NEG,)), 1).tolist() == [constants.FREE, constants.MIXED]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "proof.martlet").write_bytes(archive.dumps(GOOD))
    return tmp_path / "proof.martlet"


def test_the_reader_refuses_a_wrong_type_and_a_folder(file):
    document, members = contents(file.read_bytes())
    document["proof"]["policy"] = 1
    file.write_bytes(zipped(document, members))
    with pytest.raises(InputError, match="`policy` of a Proof"):
        archive.read(file)
    with pytest.raises(InputError, match="is not a file"):
        archive.read(file.parent)


def test_errors_with_no_text_get_a_cause(file):
    assert "more memory" in str(archive.invalid(file, MemoryError()))
    assert "ends early" in str(archive.invalid(file, EOFError()))


def test_only_small_finite_arrays_are_written_in_the_json():
    def stored(values):
        return list(contents(archive.dumps(replace(GOOD, policy=node("const", values))))[1])

    assert stored(np.ones(archive.INLINE)) == [] and stored(np.inf * VECTOR) == ["arrays/0"]


# Limits, by the function that must be the one to enforce them.


def stored_arrays(file):
    file.write_bytes(archive.dumps(halving()))
    archive.read(file)


LIMITED = [
    ("_opened", "bytes", archive.read),
    ("read", "bytes of JSON", archive.read),
    ("array", "bytes of arrays, counting each use", stored_arrays),
    ("require_fit", "parts in a region", lambda _: SAID.require_fit(IDLE)),
    ("cover", "boxes to cover a region", lambda _: (Box(1, 2) | Box(3, 4)).cover(*SAID.whole)),
    ("__post_init__", "nodes in a graph", lambda _: node("neg")),
    ("__post_init__", "weights in a graph", lambda _: node("const", VECTOR)),
    ("__post_init__", "axes in a grid", lambda _: replace(GRID)),
    ("__post_init__", "cells in a grid", lambda _: replace(GRID)),
    ("boxes", "cells in a tree", lambda _: cuts([1]).cells(*SAID.whole)),
    ("boxes", "levels in a tree", lambda _: cuts([1]).cells(*SAID.whole)),
    ("boxes", "numbers at once", lambda _: cuts([1]).cells(*SAID.whole)),
    ("touching", "links in a table", lambda _: cuts([1]).finder(ONES, ONES)),
    ("finder", "numbers at once", lambda _: GRID.finder(ONES, ONES)),
    ("_of", "numbers at once", lambda _: additive.columns(SAID)),
    ("origins", "numbers at once", lambda _: constants.origins(IDLE, 1)),
    ("chunk", "numbers at once", lambda _: effort.Effort(1, 1).chunk(1)),
    ("stages", "numbers at once", lambda _: smoothing.stages(SAID, GRID, INDEX, 8)),
    ("moves", "moves in a table", lambda _: sweep().moves),
    ("moves", "numbers at once", lambda _: sweep().moves),
    ("meeting", "numbers at once", lambda _: sweep().starts),
    ("proved", "values to sweep", lambda _: sweep(replace(SAID, horizon=1), sweeps=1).proved()),
    ("moves", "numbers to compute", lambda _: sweep().moves),
    ("_ask", "numbers to compute", lambda _: sweep()),
    ("_each", "numbers to compute", lambda _: Inequality(SAID, IDLE, LOW).exempt(ONES, ONES)),
]


@pytest.mark.parametrize(("where", "what", "work"), LIMITED, ids=[f"{a}-{b}" for a, b, _ in LIMITED])
def test_a_limit_is_enforced_where_the_cost_arises(where, what, work, file, monkeypatch):
    class Limits(dict):
        def __getitem__(self, name):
            caller = sys._getframe(2)
            caller = caller.f_back if caller.f_code.co_name == "require_few" else caller
            return 0 if (caller.f_code.co_name, name) == (where, what) else math.inf

    monkeypatch.setattr(limits, "LIMITS", Limits())
    with pytest.raises(InputError, match=what):
        work(file)


@np.errstate(all="ignore")
def aslant(_):
    scale = Inequality.cells(ONES, ONES, 0)
    smoothing._aslant(GRID, INDEX, Uniform(0, 1), scale._replace(G=scale.G[:0]), 0, 8)(np.zeros(4))


LOOPS = {
    "decode": archive.read,
    "__call__": lambda _: table([1], [0, 1])(Inequality.cells(ONES, ONES, 0)),
    "run": lambda _: chunks.in_chunks(lambda at: (at,), [(INDEX, 1)], np.zeros(1)),
    "find": lambda _: GRID.finder(ONES, ONES)(np.zeros(4)),
    "touching": lambda _: cuts([1]).finder(ONES, ONES),
    "cover": lambda _: (Box(1, 2) | Box(3, 4)).cover(*SAID.whole),
    "share": aslant,
    "_expected": lambda _: sweep().proved(),
    "proved": lambda _: sweep(replace(SAID, horizon=1), sweeps=1).proved(),
    "meeting": lambda _: sweep().starts,
}


@pytest.mark.parametrize("where", LOOPS)
def test_every_long_loop_gives_up_past_the_deadline(where, file, monkeypatch):
    class Deadline:
        def get(self):
            return -math.inf if sys._getframe(2).f_code.co_name == where else math.inf

    monkeypatch.setattr(limits, "DEADLINE", Deadline())
    with pytest.raises(TimeoutError):
        LOOPS[where](file)


def test_the_weights_of_smoothing_along_an_axis_grow_with_the_square_of_its_edges(monkeypatch):
    grid = Grid((np.linspace(0, 8, 100),))
    monkeypatch.setitem(limits.LIMITS, "numbers at once", 10_000)
    with pytest.raises(InputError, match="20,000 numbers at once"):
        smoothing.stages(SAID, grid, INDEX, 8)


def test_the_effort_of_a_small_graph():
    """8 inputs are gathered into 32, which a layer maps to 4."""
    nodes = (
        Node("gather", (0,), (np.zeros(32, np.int64),)),
        Node("linear", (1,), (np.ones((4, 32)), np.ones(4))),
    )
    assert effort.extent(Graph((8,), nodes)) == (8 + 8 + 32, 8 + 40 + 36 + 32 * 4 // effort.PRODUCTS, 0)
    assert effort.extent(Graph((8,), tuple(Node("neg", (i,)) for i in range(5))))[0] == 16


def test_equal_rows_are_grouped():
    groups = chunks.alike(np.array([[1, 0], [0, 0], [1, 0], [1, 1]]))
    assert [group.tolist() for group in groups] == [[1], [0, 2], [3]]


@pytest.mark.parametrize(("count", "cpus"), [(3, [0, 1, 2]), (None, [0])])
def test_the_cores_on_a_system_with_no_affinity(count, cpus, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", "darwin")
        patch.setattr("os.cpu_count", lambda: count)
        assert chunks.usable_cpus() == cpus
