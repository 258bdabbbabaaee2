"""Figures of a sketch, and figures as files."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from martlet.report import panels
from martlet.report.sketch import Sketch

Panel = Callable[[Axes], None]

PORTRAIT, BODY, CERTIFICATE, LEARNING = "portrait", "body", "certificate", "learning"
SIZES = {1: (6.4, 4.2), 2: (4.9, 3.8), 3: (3.9, 3.2)}  # of a panel in inches, by the number of columns


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        return png(self)


def parts(sketch: Sketch) -> dict[str, list[Panel]]:
    """Those that the sketch has."""
    found: dict[str, list[Panel]] = {
        BODY: [partial(panels.body, sketch.body)] if sketch.body else [],
        PORTRAIT: [partial(panels.portrait, view) for view in sketch.portraits],
        CERTIFICATE: [partial(panels.certificate, bound) for bound in sketch.maps],
        LEARNING: [partial(panels.curve, curve) for curve in sketch.curves],
    }
    return {name: some for name, some in found.items() if some}


def figure(drawn: Sequence[Panel]) -> Picture:
    """The panels in rows, over one legend."""
    columns = 2 if len(drawn) == 4 else min(len(drawn), 3)
    rows, (width, height) = -(-len(drawn) // columns), SIZES[columns]
    picture = Picture(figsize=(columns * width, rows * height + 0.3), layout="constrained")
    handles: dict[str, Artist] = {}
    for number, panel in enumerate(drawn, 1):
        panel(axes := picture.add_subplot(rows, columns, number))
        handles |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    if len(handles) > 1:
        style: dict[str, Any] = {"ncols": 3 + 2 * columns, "frameon": False, "columnspacing": 1.2}
        picture.legend(handles=handles.values(), loc="outside lower center", handlelength=1.5, **style)
    return picture


def png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=130)
    return file.getvalue()


def svg(drawn: Sequence[Panel]) -> bytes:
    """Alike under any matplotlibrc. Text stays text, so the browser finds the fonts that a name needs."""
    file = io.BytesIO()
    with matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "martlet"})
        figure(drawn).savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Type")))
    return file.getvalue()
