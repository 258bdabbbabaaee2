"""The HTML page: one file, with no scripts and nothing to fetch. All text is escaped."""

from __future__ import annotations

import base64
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import jinja2

from martlet.report import pictures
from martlet.report.sketch import ALONG, THROUGH, Sketch

TITLES = {
    pictures.BODY: "The body's path",
    pictures.PORTRAIT: "Episodes",
    pictures.CERTIFICATE: "The certificate",
    pictures.LEARNING: "Learning",
}


class Bar(NamedTuple):
    label: str
    text: str
    length: float  # from 0 to 1
    kind: str  # asked, bound or simulated


class Comparison(NamedTuple):
    title: str
    bars: list[Bar]
    remark: str = ""


@dataclass(frozen=True)
class Words:
    title: str
    verdict: str
    headline: str
    claim: str
    reason: str | None
    notes: tuple[str, ...]
    assumptions: list[str]
    commands: list[tuple[str, str]]  # what each does, and the command
    comparisons: list[Comparison]
    record: list[tuple[str, str]]


def _captions(sketch: Sketch) -> dict[str, str]:
    views, body = sketch.portraits, sketch.body
    cut, trails = len(views) > 1, any(view.trails for view in views)
    portrait = (
        "Some episodes, each from an open circle. A cross marks a failure." if trails else "The regions."
    )
    if cut and trails:
        portrait += (
            " Episodes are projected on pairs of coordinates, and each region is cut at the state where they "
            "come nearest to it. So a path may cross a region here without touching it."
        )
    if any(view.cells for view in views):
        portrait += " Black and pink mark what stands in the way of a proof."
    certificate = "What the kernel bounds from each state, and not only from the initial ones."
    if cut:
        start = ", ".join(f"{name} = {x:.4g}" for name, x in zip(sketch.names, sketch.through, strict=False))
        slices = {
            THROUGH: f"through a start keeps the other coordinates as in {start}.",
            ALONG: "along episodes takes the other coordinates from the nearest state of an episode.",
        }
        certificate += "".join(f" A slice {slices[way]}" for way in sorted({m.cut for m in sketch.maps}))
    moving = "The model at even intervals of one episode, from light to dark, and the paths of "
    if body and body.view.axes:
        moving += "its root. A region shows where the root would be in it, in the pose that came nearest."
    else:
        moving += "the point that moves most. The regions are in the next picture."
    return {
        pictures.BODY: moving,
        pictures.PORTRAIT: portrait,
        pictures.CERTIFICATE: certificate,
        pictures.LEARNING: "Figures from the search itself. They are no part of the evidence.",
    }


@cache
def _template() -> jinja2.Template:
    jinja = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return jinja.from_string((files("martlet.report") / "page.html").read_text(encoding="utf-8"))


def render(words: Words, sketch: Sketch, whole: bool = True) -> str:
    """A `whole` document, or else a piece for a notebook."""
    captions = _captions(sketch)
    figures = [
        (name, TITLES[name], captions[name], base64.b64encode(pictures.svg(panels)).decode())
        for name, panels in pictures.parts(sketch).items()
    ]
    return _template().render(words=words, sketch=sketch, figures=figures, whole=whole)
