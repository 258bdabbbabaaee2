"""`martlet verify` on a folder of policies, as whole processes, one at a time.

    python benchmarks/policies.py FOLDER             # each file is named PROBLEM.anything.onnx
    python benchmarks/policies.py FOLDER --repair    # also repairs those that are not proved

Each proof is rechecked against its problem and its policy. Finished runs under --out are skipped.
"""

import argparse
import json
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import median


def martlet(*arguments):
    start = time.monotonic()
    command = [sys.executable, "-m", "martlet", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode in (0, 1, 3), done.stderr
    return json.loads(done.stdout) | {"seconds": time.monotonic() - start}


def verified(file, out, *options):
    problem, folder = file.name.partition(".")[0], out / "".join([file.stem, *options])
    if not (record := folder / "benchmark.json").exists():
        result = martlet("verify", problem, "--policy", file, "--out", folder, "--overwrite", *options)
        if result["verdict"] == "proved":
            policy = folder / "policy.onnx" if result["policy_changed"] else file
            assert martlet("check", folder, "--problem", problem, "--policy", policy)["verdict"] == "proved"
        record.write_text(json.dumps(result))
    result = json.loads(record.read_text())
    bound, change = result["failure_bound"], result["change"]
    cells = f"`{file.stem}`", " ".join(options), result["verdict"], f"{result['seconds']:.1f}"
    cells += "" if bound is None else f"{bound:.2g}", f"{change['mean']:.2%}" if change else ""
    print(f"| {' | '.join(cells)} |", flush=True)
    return result


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="*", metavar="GLOB")
    parser.add_argument("--repair", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("martlet-runs/policies"))
    given = parser.parse_args()
    print("| Policy | Options | Verdict | Seconds | Failure bound | Mean change |\n" + "|---" * 6 + "|")
    results = {file: verified(file, given.out) for file in sorted(given.folder.glob(f"{given.only}.onnx"))}
    proved = [result for result in results.values() if result["verdict"] == "proved"]
    for file, result in results.items():
        if given.repair and result["verdict"] != "proved":
            verified(file, given.out, "--repair")
    print(f"\n{dict(Counter(result['verdict'] for result in results.values()))}")
    if times := [result["seconds"] for result in proved]:
        certain = sum(result["failure_bound"] == 0 for result in proved)
        print(
            f"Proofs: median {median(times):.1f} s, slowest {max(times):.1f} s, {certain} with probability 1"
        )


if __name__ == "__main__":
    main()
