"""Run one line of Python in which `ml` and `watch` are defined, and print where its time went, as JSON."""

import json
import sys
import time
from itertools import pairwise

START = time.time()
KINDS = {
    "learn": ("learning", "planning", "lowering", "repairing", "training"),
    "prove": ("proving", "bounding"),
}

phases, compiling = [(START, "import")], []


def watch(status):
    kinds = [kind for kind, words in KINDS.items() if any(word in status.phase for word in words)]
    phases.append((time.time(), kinds[0] if kinds else "rest"))


def main(line):
    import martlet as ml

    getattr(ml, line.removeprefix("ml.").partition("(")[0])
    if "jax" in sys.modules:
        listen = sys.modules["jax"].monitoring.register_event_time_span_listener
        listen(
            lambda event, start, end, **_: compiling.append((start, end)) if "/compile/" in event else None
        )
    phases.append((time.time(), "rest" if "jax" in sys.modules else "prove"))
    verdict = getattr(eval(line, {"ml": ml, "watch": watch}), "verdict", None)
    phases.append((time.time(), "rest"))

    spans = []  # tracing nests
    for start, end in sorted(compiling):
        if spans and start <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], end)
        else:
            spans.append([start, end])
    shares = dict.fromkeys(("import", "compile", "learn", "prove", "rest"), 0.0)
    for (start, kind), (end, _) in pairwise(phases):
        inside = sum(max(min(end, b) - max(start, a), 0) for a, b in spans)
        shares[kind] += end - start - inside
        shares["compile"] += inside
    print(json.dumps({"verdict": verdict, "shares": shares}))


if __name__ == "__main__":
    main(sys.argv[1])
