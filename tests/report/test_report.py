"""What a run's folder, its page and its plots hold."""

import base64
import csv
import html
import json
import pickle
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import jax.numpy as jnp
import numpy as np
import pytest
from handmade import constant_policy, edited
from matplotlib.path import Path as Outline

import martlet as ml
from martlet.driver import Status
from martlet.kernel.regions import Box
from martlet.report import sketch_file
from martlet.report.setting import Setting
from martlet.report.views import Viewer
from martlet.verbs import curves, maps, sketching
from martlet.verbs.folder import table
from martlet.verbs.loading import as_problem
from martlet.verbs.traces import Moment, Traces

SIMULATE = ("simulate", "problem.py", "--policy", "left.onnx", "--episodes", 100, "--out", "run")
INF = np.inf


def page(folder):
    return (Path(folder) / "report.html").read_text(encoding="utf-8")


def pictures(text):
    """The texts in each picture, by its name."""
    found = re.findall(r'<figure class="(\w+)">\s*<img src="data:image/svg\+xml;base64,([^"]+)"', text)
    trees = {name: ElementTree.fromstring(base64.b64decode(data)) for name, data in found}
    return {name: {node.text for node in tree.findall(".//{*}text")} for name, tree in trees.items()}


def commands(text):
    return [shlex.split(html.unescape(command))[1:] for command in re.findall("<code>(.*)</code>", text)]


def covers(view, kind, *points):
    (outline,) = (outline for outline in view.outlines if outline.kind == kind)
    return Outline(outline.points, outline.codes).contains_points(points).tolist()


@pytest.fixture
def copy(solved, tmp_path):
    return shutil.copytree(solved.out, tmp_path / "a copy")


def test_the_page_leads_with_the_claim_and_its_commands_work(solved, martlet):
    text = page(solved.out)
    parts = ["From every initial", solved.claim, "Assumptions", "0.9 ≤ x0 ≤ 1.1", "martlet check", "<figure"]
    places = [html.unescape(text).index(part) for part in (*parts, "Bound against simulation")]
    assert places == sorted(places)
    assert [martlet(*command).code for command in commands(text)] == [0, 0]
    assert {"step", "x0", "unsafe", "episodes"} <= pictures(text)["portrait"]


def test_a_map_shows_the_kernels_bounds(solved):
    (bound, *_) = sketch_file.read(solved.out / "report.npz").maps
    states = np.linspace(-2, 2, 2 * len(bound.values) + 1)[1::2, None]
    at = solved.expected_steps_at if bound.quantity == "steps" else solved.failure_bound_at
    assert np.array_equal(bound.values, at(states)) and np.isfinite(bound.values).any()


def test_redrawing_needs_neither_the_problem_nor_jax(solved, copy):
    (copy / "report.html").unlink()
    command = [sys.executable, "-X", "importtime", "-m", "martlet", "report", copy]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == str(copy / "report.html") and " jax" not in done.stderr
    assert pictures(page(copy)) == pictures(page(solved.out))


def test_check_loads_no_matplotlib(solved):
    command = [sys.executable, "-X", "importtime", "-m", "martlet", "check", solved.out]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "martlet.kernel" in imported and "matplotlib" not in imported and "jinja2" not in imported


@pytest.mark.parametrize("damage", ["has no", "cannot be read", "format version is 2", "another policy"])
def test_without_its_sketch_a_folder_is_drawn_from_the_proof(solved, copy, damage, monkeypatch):
    file = copy / "report.npz"
    with monkeypatch.context() as patch:
        patch.setattr(sketch_file, "VERSION", 1 + ("version" in damage))
        other = sketch_file.dumps(replace(solved.sketch, policy_sha256="other"))
    file.unlink() if damage == "has no" else file.write_bytes(other[:99] if "read" in damage else other)
    text = page(ml.redraw(copy).parent)
    assert damage in text and set(pictures(text)) == {"portrait", "certificate"}
    assert "episodes" not in pictures(text)["portrait"]


def test_only_the_kernel_makes_a_page_say_proved(solved, copy, martlet):
    saved = json.loads((copy / "result.json").read_text())
    (copy / "result.json").write_text(json.dumps(saved | {"claim": "It flies.", "probability": 0.987}))
    assert martlet("report", copy).code == 0
    assert "It flies." not in page(copy) and "0.987" not in page(copy)
    (copy / "report.html").unlink()
    (copy / "proof.martlet").unlink()
    for changes, words in (
        ({}, "proof.martlet"),
        ({"verdict": "Proved"}, "no verdict"),
        ({"verdict": "unknown", "failure_bound": "low"}, "damaged"),
    ):
        (copy / "result.json").write_text(json.dumps(saved | changes))
        run = martlet("report", copy)
        assert run.code == 2 and words in run.err and not (copy / "report.html").exists()
    assert "not a folder" in martlet("report", copy / "result.json").err


def test_the_verdict_comes_first_and_outlives_a_failed_drawing(martlet, desk, monkeypatch, capsys, caplog):
    before = []

    def broken(*_):
        before.extend([capsys.readouterr().out, (desk / "run/result.json").read_text()])
        raise RuntimeError("no ink")

    monkeypatch.setattr("martlet.verbs.sketching.of_run", broken)
    assert martlet(*SIMULATE, "--json")[:2] == (0, "")
    assert before == 2 * [(desk / "run/result.json").read_text()] and "no ink" in caplog.text
    assert martlet("report", "run").code == 0 and "validated" in page("run")


def test_a_finished_run_is_printed_once_when_it_is_resumed(martlet, desk):
    assert [martlet(*SIMULATE, *more).out.count("validated:") for more in ((), ("--resume",))] == [1, 1]


def test_a_refuted_run_shows_its_failures_under_names_that_stay_text(martlet, desk):
    name = "=<b>$x^$</b> 高"
    (desk / "problem.py").write_text(edited({"[0.01]))": f"[0.01]), names=[{name!r}])"}), encoding="utf-8")
    result = ml.simulate("problem.py", "right.onnx", episodes=100, out="run")
    text = page("run")
    assert result.verdict == "refuted" and "proved" not in re.sub("(?s)<style.*</style>", "", text)
    assert (
        {name, "failing"} <= pictures(text)["portrait"] and "<b>" not in text and name in html.unescape(text)
    )
    with open("run/failures.csv", encoding="utf-8") as file:
        assert next(csv.reader(file)) == ["episode", "step", f"'{name}"]
    assert martlet(*commands(text)[0], "--episodes", 100).code == 1
    (desk / "run/report.npz").unlink()
    assert martlet("report", "run").code == 0 and f"'{name}" in pictures(page("run"))["portrait"]


@pytest.mark.parametrize(
    "names", ["ab", ["a"], ["a", "a"], ["a", ""], ["a", 1], ["a", "b\nc"], ["a", "b" * 61]]
)
def test_bad_names_are_refused(names):
    with pytest.raises(ml.InputError, match="name"):
        ml.System(lambda x, u, w: x, ml.Box([0, 0], [1, 1]), ml.Box([0], [1]), names=names)


def test_only_unknown_parameters_keep_their_names():
    box, parameters = ml.Box([0], [1]), ml.Box([1, 1], [1, 2])
    for names, lifted in ((["h"], ("h", "p1")), (["h", "fixed", "mass"], ("h", "mass"))):
        assert (
            ml.System(lambda x, u, w, p: x, box, box, parameters=parameters, names=names).lifted().names
            == lifted
        )


def test_a_result_in_python(solved):
    assert repr(solved).startswith(f"proved: {solved.claim}\n") and "rollouts" in repr(solved)
    assert solved.policy(np.ones((3, 1))).shape == (3, 1)
    assert "<html" not in (cell := solved._repr_html_()) and pictures(cell) == pictures(page(solved.out))
    figure = pickle.loads(pickle.dumps(solved)).plot("portrait")
    assert figure.axes[0].get_ylabel() == "x0" and figure._repr_png_().startswith(b"\x89PNG")
    assert len(ml.check(solved.out).plot().axes) == len(solved.plot().axes) > 1
    with pytest.raises(ml.InputError, match="can plot 'portrait', 'certificate'"):
        solved.plot("body")


def test_an_unknown_result_marks_the_cells_where_it_is_stuck(solved):
    traces = Traces(None, np.array([0.71]), np.array([[1.01], [1.09]]))
    result = replace(solved, verdict="unknown", traces=traces)
    sketch = sketching.of_run(as_problem(solved.options["problem"], None), result, {}, ())
    suspects, stuck = sketch.portraits[0].cells
    assert (stuck.low <= 0.71).all() and (stuck.high > 0.71).all() and len(suspects.low) == 2
    assert "proof stuck here" in pictures(replace(result, sketch=sketch)._repr_html_())["certificate"]


def test_a_bound_that_falls_short_marks_the_starts_that_are_to_blame(solved):
    wider = replace(solved.proof.claim, initial=Box([0.9], [1.6]))  # which reaches into the unsafe region
    result = replace(solved, verdict="unknown", proof=replace(solved.proof, claim=wider))
    (cells,) = result.drawing.portraits[0].cells
    assert cells.kind == "worst starts" and 1.1 <= cells.low.min() < cells.high.max() <= 1.6


def test_the_map_for_a_horizon_is_the_kernel_s_and_takes_no_more_sweeps(desk, monkeypatch):
    (desk / "problem.py").write_text(edited({"0.9\n": "0.9, horizon=12\n"}))
    result = ml.verify("problem.py", "left.onnx")
    recomputed = maps.mapped(result.sketch, replace(result, swept=None))
    monkeypatch.delattr("martlet.kernel.tabulation.Sweep.proved")
    (drawn,) = result.drawing.maps
    assert (drawn.values == recomputed.maps[0].values).all() and 0.3 < (drawn.values < 0.1).mean() < 0.8


def test_above_two_dimensions_regions_choose_the_axes_and_are_cut_where_episodes_come_near():
    wall = Box([-INF, -INF, 0.5, -INF, 0.8], [INF, INF, 0.501, INF, 1])
    setting = Setting("safety", 9, tuple("abcde"), Box([-INF] * 5, [INF] * 5), {"unsafe": wall}, 5)
    viewer = Viewer(setting, [("failing", np.linspace(0, [1, 1, 0.5, 1, 0.9], 1000))])
    assert viewer.pairs()[0] == (2, 4)
    view = viewer.view((0, 2))
    assert covers(view, "unsafe", (0.2, 0.5005), (0.2, 0.49), (0.2, 0.51)) == [True, False, False]
    assert len(view.trails[0].steps) < 1000 and view.trails[0].points[-1].tolist() == [1, 0.5]


def test_curves_come_from_the_table_and_from_statuses():
    header = "steps", "success", "cost", "training_success", "training_cost"
    (drawn,) = curves.reinforced(table(header, [(1e6, 0.5, None, 0.25, None), (2e6, 1, None, 0.5, None)]))
    assert [series.y.tolist() for series in drawn.series] == [[0.5, 1], [0.25, 0.5]]
    moments = [Moment(t, Status("ab"[t > 1], success=t / 4, cells_open=7)) for t in range(4)]
    assert [curve.series[0].y.tolist() for curve in curves.reported(moments)] == [[0, 0.25, 0.5, 0.75]]
    assert curves.phases(moments, 5) == (("a", 2), ("b", 3))


MODEL = """
<mujoco><option timestep="0.1" gravity="0 0 0"/><worldbody><body pos="0 0 1">
  {}<geom type="capsule" fromto="0 0 0 0.4 0 0" size="0.05" mass="1"/>
</body></worldbody><actuator><motor joint="a" ctrlrange="-1 1"/></actuator></mujoco>
"""


def moved(joints, out):
    simulator = ml.Simulator.mujoco(MODEL.format(joints))
    hazard = ml.Sublevel(lambda x: jnp.hypot(x[0] - 1, x[1]) - 0.3)
    problem = ml.Problem(simulator, ml.Safety(unsafe=hazard, horizon=20, probability=0.9))
    result = ml.simulate(problem, constant_policy(1, simulator.state_size), episodes=100, out=out)
    assert "body" in pictures(page(out))
    return result.sketch.body


def test_a_mujoco_body_is_drawn_on_its_way_to_a_hazard(tmp_path):
    body = moved('<joint name="a" type="slide" axis="1 0 0"/><joint name="b" type="slide"/>', tmp_path)
    end = body.view.trails[0].points[-1]
    assert body.view.labels == ("a", "b") and covers(body.view, "unsafe", end, (0, 0)) == [True, False]
    assert np.sort(body.limbs[-1, 0], axis=0) == pytest.approx(end + np.array([[0, 0], [0.4, 0]]))


def test_a_mujoco_arm_is_drawn_in_the_world(tmp_path):
    body = moved('<joint name="a" axis="0 1 0"/>', tmp_path)
    assert body.view.labels == ("world x", "world z")
    assert np.hypot(*(body.view.trails[0].points - [0, 1]).T) == pytest.approx(0.4)


def test_a_table_in_three_dimensions_is_sliced_along_its_episodes():
    system = ml.System(lambda x, u, w: x + 0.2 * u[0], ml.Box([-1] * 3, [1] * 3), ml.Box([0], [1]))
    start, target = ml.Box([-0.9] * 3, [-0.8] * 3), ml.Box([0.5] * 3, [1] * 3)
    problem = ml.Problem(system, ml.ReachAvoid(initial=start, target=target, probability=0.9))
    result = ml.verify(problem, constant_policy(1, 3), certificate="table")
    assert [bound.view.axes for bound in result.drawing.maps] == [(0, 1), (0, 2), (1, 2)]
    steps = result.drawing.maps[0].values.diagonal()
    assert {*np.floor(steps[np.isfinite(steps)])} >= {1, 2, 3, 4, 5, 6}
    assert "slice along episodes" in pictures(result._repr_html_())["certificate"]


def test_no_failure_is_drawn_as_a_success(desk):
    (desk / "problem.py").write_text(edited({"[-0.01], [0.01]": "[-0.3], [0.3]"}))
    trails = ml.simulate("problem.py", constant_policy(0), episodes=500).sketch.portraits[0].trails
    assert {(trail.kind, trail.points[-1, 0] >= 1.5) for trail in trails} == {
        ("episodes", False),
        ("failing", True),
    }
