"""The records of a campaign as Markdown."""

from collections import Counter

from .operations import OPERATIONS
from .significance import LEVEL

MEASURABLE, NEAR = 0.01, 1.25  # a risk, and a bound over the truth


def table(header, rows):
    return "\n".join(
        "| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows]
    )


def near(record, name):
    """Whether the bound is near what the references make of the worst start."""
    bound = record["failure_bound" if name == "failure" else f"expected_{name}"]
    truth = record["truth"].get(name, 0)
    return truth > (MEASURABLE if name == "failure" else 0) and bound <= NEAR * truth


COLUMNS = {
    "Cases": lambda r: True,
    "With a bound": lambda r: r["failure_bound"] is not None,
    "Proved": lambda r: r["verdict"] == "proved",
    "Real risk": lambda r: r["truth"].get("failure", 0) > MEASURABLE,
    "Risk near": lambda r: near(r, "failure"),
    "Steps near": lambda r: near(r, "steps"),
    "Cost near": lambda r: near(r, "cost"),
    "Faults": lambda r: bool(r["faults"]),
}


def _counts(title, records, labels):
    groups = {}
    for record in records:
        for label in labels(record):
            groups.setdefault(label, []).append(record)
    rows = [
        [label, *(sum(map(test, groups[label])) for test in COLUMNS.values())] for label in sorted(groups)
    ]
    return table([title, *COLUMNS], rows)


def campaign(records):
    checks = sum((Counter(record["comparisons"]) for record in records), Counter())
    alarms = LEVEL * (checks["simulation"] + checks["margins"])
    used = {name for r in records if r["verdict"] == "proved" for name in r["operations"]}
    faults = [f"- Seed {r['seed']}, {check}: {text}" for r in records for check, text in r["faults"].items()]
    return "\n\n".join(
        [
            _counts("Campaign", records, lambda r: ["all"]),
            f"Real risk: a bound, and a chance of failure above {MEASURABLE}. Near: the bound is at most "
            f"{NEAR} times the exact or simulated value at the worst start.",
            _counts("Claim", records, lambda r: [r["claim"]]),
            _counts("Prover", records, lambda r: [r["route"]]),
            _counts("Certificate and row", records, lambda r: r["rows"]),
            _counts("Feature", records, lambda r: r["tags"]),
            table(
                ["Check", "Comparisons"], [(check, f"{count:,}") for check, count in sorted(checks.items())]
            ),
            f"The chance of any false alarm from the statistics is at most {alarms:.1g}. Proved cases use "
            f"{len(used)} of the {len(OPERATIONS)} operations. It took "
            f"{sum(r['seconds'] for r in records):.0f} core-seconds.",
            "\n".join(faults) or "No fault was found.",
        ]
    )


def unsound(record):
    """The checks that contradict the kernel. A prover's crash is not among them."""
    return sorted(record["faults"].keys() - {"crash"})


def mutants(by_name):
    rows = []
    for name, records in by_name.items():
        found = (f"{', '.join(unsound(r))}, at seed {r['seed']}" for r in records if unsound(r))
        rows.append((name, len(records), next(found, "not found")))
    return table(["Planted fault", "Cases run", "Found by"], rows)
