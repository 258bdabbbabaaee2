"""The manual's code runs, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import martlet as ml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def code(page):
    return blocks(page)[0]


@pytest.mark.parametrize(
    ("page", "example"), [("README.md", "pendulum"), ("docs/simulators.md", "mountain_car")]
)
def test_a_page_shows_its_example_file(page, example):
    assert (ROOT / f"examples/{example}.py").read_text().endswith(code(page))


def test_a_stock_environment_is_validated():
    result = ml.solve(ROOT / "examples/mountain_car.py", steps=300_000)
    assert result.verdict == "validated" and result.estimate.mean_cost < 100


def test_the_problem_in_the_manual_is_proved():
    names = {}
    exec(code("docs/problems.md"), names)
    assert ml.solve(names["problem"]).verdict == "proved"


def test_the_problem_for_a_users_policy_is_proved_for_a_gain():
    names = {}
    exec(code("docs/own-policy.md"), names)
    assert ml.verify(names["problem"], lambda seen: -10 * seen[1] - 2 * seen[2]).verdict == "proved"


@pytest.mark.parametrize("page", ["tutorial.md", "costs.md"])
def test_all_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(f"docs/{page}")), names)
    assert names["result"].verdict == "proved"


def test_the_session_in_the_reference_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(code("docs/reference.md"), {})
    assert capsys.readouterr().out.startswith("proved")


def test_the_session_on_reports_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code("docs/reports.md"), names := {})
    assert names["actions"].shape == (2, 2) and (tmp_path / "collision.png").exists()
    assert [axes.get_xlabel() for axes in names["result"].plot().axes] == ["x", "x"]


def test_the_session_with_gymnasium_runs(capsys):
    exec(code("docs/gymnasium.md"), {})
    assert capsys.readouterr().out == "True\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
