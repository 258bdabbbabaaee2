"""Bad input gets exit 2 and one message that names the cause and the fix, and leaves nothing behind."""

import pytest
from handmade import edited

SUM = "x[0] + 0.1 * u[0] + w[0]"
SIMULATE = ("simulate", "problem.py", "--policy", "left.onnx")
STABILITY = {"ml.ReachAvoid": "ml.Stability", ", probability=0.9": ""}

FILES = {
    "shape of step": ({SUM: "x[0], x[0]"}, "must return one number", "shape (2,)"),
    "shape of a region": (
        {"Ball([0]": "Ball([0, 0]"},
        "2 coordinates, but the states have 1",
        "problem.py:18",
    ),
    "ragged box": ({"[0.9], [1.1]": "[0.9, 0], [1.1]"}, "same length", "problem.py:16"),
    "low above high": ({"[0.9], [1.1]": "[1.1], [0.9]"}, "low is above high", "The first list"),
    "NaN": ({"[0.9], [1.1]": "[math.nan], [1.1]"}, "`low` must not hold NaN"),
    "target outside": ({"Ball([0]": "Ball([7]"}, "outside `states`", "widen", "problem.py:18"),
    "initial overhangs": ({"[0.9], [1.1]": "[-3], [1.1]"}, "`initial`", "Shrink it"),
    "percentage": ({"probability=0.9": "probability=99"}, "(0, 1]", "got 99", "problem.py:15"),
    "horizon": ({"probability=0.9": "probability=0.9, horizon=True"}, "whole number of steps"),
    "NumPy": ({SUM: "np.sin(x[0])"}, "NumPy at problem.py:11", "jnp.sin"),
    "math": ({SUM: "math.sin(x[0])"}, "problem.py:11", "jnp.sin for math.sin"),
    "if": ({SUM: "x[0] if x[0] > 0 else u[0]"}, "Python `if`", "problem.py:11", "jnp.where"),
    "no problem": ({"problem = ": "task = "}, "defines no `problem`", "ml.Problem(system, spec)"),
    "not a problem": ({"problem = ": "problem = spec\ntask = "}, "must be an ml.Problem"),
    "syntax": ({"u, w):": "u, w)"}, "syntax error at problem.py:10"),
    "import": ({"import math": "import no_such_module"}, "problem.py:1", "no_such_module"),
    "exit": ({"import math": "raise SystemExit(0)"}, "exits at problem.py:1", "__main__"),
    "keyword": ({"noise=": "noize="}, "'noize'", "ml.System(step, states, actions, noise=..."),
    "positional": ({"initial=": ""}, "ml.ReachAvoid(initial=..., target=..."),
    "list for a box": ({"ml.Box([-2], [2])": "[-2, 2]"}, "`states` must be a Box(low, high)"),
    "or": ({"ml.Box([1.5], [2])": "ml.Box([1.5], [2]) or ml.Box([-2], [-1])"}, "a | b"),
}
LATER = {  # these are found by each verb, once the file has run
    "unsupported": ({SUM: "jax.scipy.special.erf(x[0])"}, "`erf`", "problem.py:11"),
    "index": ({"w[0]": "w[1]"}, "out of range", "w has length 1"),
    "index in the cost": ({"u[0] ** 2": "u[1] ** 2"}, "`cost`", "out of range"),
    "np.random": ({"w[0]": "np.random.normal()"}, "random numbers", "from w"),
    "negative cost": ({"u[0] ** 2": "u[0]"}, "never negative", "Square it"),
    "touching": ({"[1.5], [2]": "[1.1], [2]"}, "The start (1.1) lies in `unsafe`", "leave a gap"),
    "unsafe point": ({"[1.5], [2]": "[1.03], [1.03]"}, "The start (1.03) lies in `unsafe`"),
}
UNSOLVABLE = {
    "Gaussian": ({**STABILITY, "Uniform([-0.01]": "Gaussian([0]"}, "unbounded", "ReachAvoid"),
    "all states": ({**STABILITY, "initial=ml.Box([0.9], [1.1]), ": ""}, "every state is a start"),
    "target unsafe": ({"[1.5], [2]": "[-0.5], [0.5]"}, "`target` lies inside `unsafe`"),
    "NaN everywhere": ({SUM: "jnp.sqrt(-1 - x[0] ** 2)"}, "NaN or infinity at every state"),
}


@pytest.fixture
def refused(martlet, desk):
    def run(arguments, words):
        before = sorted(desk.rglob("*"))
        code, out, err = martlet(*arguments, "--json")
        assert (code, out) == (2, "")
        assert sum(line.lower().startswith("error: ") for line in err.splitlines()) == 1
        assert "Traceback" not in err
        for word in words:
            assert word in err
        assert sorted(desk.rglob("*")) == before

    return run


@pytest.mark.parametrize("name", FILES | LATER | UNSOLVABLE)
def test_solve_refuses_a_bad_file(refused, desk, name):
    changes, *words = (FILES | LATER | UNSOLVABLE)[name]
    (desk / "problem.py").write_text(edited(changes))
    refused(["solve", "problem.py", "--timeout", 1], words)


@pytest.mark.parametrize("name", LATER)
def test_simulate_refuses_it_too(refused, desk, name):
    changes, *words = LATER[name]
    (desk / "problem.py").write_text(edited(changes))
    refused([*SIMULATE, "--out", "new/run"], words)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["solve", "missing.py"], ["missing.py", "No such file", "martlet list"]),
        (["solve", "left.onnx"], ["not a Python file"]),
        (["solve", "problem.py", "--probability", 0], ["(0, 1]"]),
        (["solve", "problem.py", "--probability", "nan"], ["(0, 1]"]),
        (["solve", "linear-stability", "--probability", 0.9], ["probability 1", "ReachAvoid"]),
        (["solve", "problem.py", "--timeout", 0], ["`timeout`", "positive"]),
        (["solve", "problem.py", "--seed", -1], ["`seed`", "at least 0"]),
        (["solve", "problem.py", "--seed", "one"], ["--seed"]),
        (["solve", "problem.py", "--sed", 1], ["--seed"]),
        (["solve", "problem.py", "--method", "magic"], ["`method`", "dynamics"]),
        (["solve", "problem.py", "--certificate", "magic"], ["auto, neural, table"]),
        (["simulate", "problem.py"], ["--policy"]),
        (["simulate", "problem.py", "--policy", "missing.onnx"], ["missing.onnx", "No such file"]),
        (["simulate", "problem.py", "--policy", "problem.py"], ["not a whole ONNX file"]),
        (["simulate", "linear", "--policy", "left.onnx"], ["maps 1 observations", "has 2"]),
        ([*SIMULATE, "--episodes", 0], ["`episodes`", "at least 1"]),
        ([*SIMULATE, "--out", "problem.py"], ["Cannot write to problem.py", "--out"]),
        (["check", "missing.martlet"], ["missing.martlet"]),
    ],
)
def test_bad_options(refused, arguments, words):
    refused(arguments, words)
