"""Feed damaged and edited files to every reader: proofs, ONNX, SB3 zips, VecNormalize and checkpoints.

    python benchmarks/fuzz.py --cases 20000 --log fuzz.jsonl

A case depends only on the seed and its number, and runs in a worker with a cap on memory and on time. It must
be read or refused with a message. A proof that is still accepted is simulated, and its bounds must hold. With
`--log`, a second call goes on where the first stopped; `--only N` runs one case here, with its traceback.
"""

import argparse
import base64
import copy
import io
import json
import multiprocessing
import pickletools
import random
import resource
import shutil
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from scipy.sparse import csr_array

import martlet as ml
from martlet.kernel import archive, forms, rules
from martlet.kernel.noise import Gaussian, Triangular
from martlet.simulation.confidence import lower_bound

TESTS = Path(__file__).parents[1] / "tests"
POLICIES = TESTS / "formats/files"
READERS = "proof", "proof", "proof", "proof", "onnx", "onnx", "sb3", "sb3", "normalize", "checkpoint"
MEMORY, SECONDS = 2**31, 20  # for a case, beyond what the worker takes at its start
EPISODES, STEPS = 400, 12
WHOLE = 0, 1, -1, 2, 3, 12, 13, 127, 4096, 20_000, 2**24, 2**31 - 1, 2**31, 2**62, -(2**63)
REAL = 0.0, -0.0, 1.0, -1.0, 0.5, 5e-324, 1e-300, 1e30, 1e308, -1e308, np.inf, -np.inf, np.nan
OTHER = None, True, "", "x", "../x", [], [[]], {}, {"type": "infinity"}, 10**30
FINE = "refused", "read", "unknown", "proved"


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 8])):
        at, length = rng.randrange(len(data) + 1), rng.choice([1, 2, 4, 8, 64])
        match rng.randrange(7):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + length]
            case 2:
                data[at:at] = data[rng.randrange(len(data) + 1) :][:length]
            case 3:
                data[at : at + length] = rng.choice([b"\0", b"\xff", b"\x7f"]) * length
            case _:
                data[at : at + 1] = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
    return bytes(data)


def number(rng, old):
    if isinstance(old, float):
        return rng.choice([rng.choice(REAL), -old, old * rng.uniform(0.5, 1.5), old + rng.gauss(0, 1)])
    return rng.choice([rng.choice(WHOLE), old + 1, old - 1])


def places(value):
    """Each container in a JSON value, with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in [(value, key), *places(value[key])]]


def edited(rng, text, donor=None):
    """JSON with a number moved, or a part dropped, doubled, or swapped for one of its own or the donor's."""
    document = json.loads(text)
    spare = [(key, parent[key]) for parent, key in places(json.loads(donor or text))]
    for _ in range(rng.choice([1, 1, 2, 3])):
        found, kind = places(document), rng.randrange(-8, 10)
        numbers = [(parent, key) for parent, key in found if type(parent[key]) in (int, float)]
        if kind < 0:  # a real number is the likeliest to leave a file well formed
            numbers = [(parent, key) for parent, key in numbers if type(parent[key]) is float]
        parent, key = rng.choice(numbers if kind < 4 and numbers else found or [([0], 0)])
        old = parent[key]
        if kind < 4 and numbers:
            parent[key] = number(rng, old)
        elif kind < 8:
            alike = [part for name, part in spare if (name == key if kind < 7 else type(part) is type(old))]
            parent[key] = copy.deepcopy(rng.choice(alike or OTHER))
        elif kind == 8:
            parent[key] = copy.deepcopy(rng.choice([*OTHER, old * 2 if isinstance(old, list) else [old]]))
        else:
            del parent[key]
    return json.dumps(document).encode()


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as file:
        return {name: file.read(name) for name in file.namelist()}


def repacked(data, name, change, packing=zipfile.ZIP_DEFLATED):
    """With a right checksum, so that the change gets past the zip."""
    parts, buffer = members(data), io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        for key, content in parts.items():
            file.writestr(zipfile.ZipInfo(key), change(content) if key == name else content, packing)
    return buffer.getvalue()


def pickled(rng, data):
    """A pickle with one instruction dropped, repeated, replaced by another of its own, or damaged."""
    starts = [start for _, _, start in pickletools.genops(data)]
    steps = [data[a:b] for a, b in zip(starts, [*starts[1:], len(data)], strict=True)]
    at, whole = rng.randrange(len(steps)), b"\x8a\x08" + rng.choice(WHOLE).to_bytes(8, "little", signed=True)
    steps[at] = rng.choice([b"", steps[at] * 2, rng.choice(steps), damaged(rng, steps[at]), whole])
    return b"".join(steps)


def proof(rng, data):
    name = rng.choice(list(members(data)) + ["proof.json"] * 4)
    if name != "proof.json":
        return repacked(data, name, lambda content: damaged(rng, content))
    donor = members(rng.choice(seeds("proof"))[1])[name]
    return repacked(data, name, lambda text: edited(rng, text, donor))


def fields(message):
    """Each field that is set in a protocol buffer, at any depth."""
    for field, value in message.ListFields():
        yield message, field, value
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from fields(part)


def network(rng, data):
    model = onnx.load_model_from_string(data)
    donor = onnx.load_model_from_string(rng.choice(seeds("onnx"))[1])
    for _ in range(rng.choice([1, 1, 2, 4])):
        found = list(fields(model.graph))
        message, field, old = rng.choice(found)
        alike = [value for _, other, value in [*found, *fields(donor.graph)] if other is field]

        def changed(value, spare):
            if isinstance(value, str):
                return rng.choice([spare, spare, "", "../weights", "/weights", str(2**62)])
            return damaged(rng, value) if isinstance(value, bytes) else number(rng, value)

        try:
            if isinstance(old, str | bytes | int | float):
                setattr(message, field.name, changed(old, rng.choice(alike)))
            elif hasattr(old, "ListFields"):
                old.CopyFrom(copy.deepcopy(rng.choice(alike)))
            elif rng.random() < 0.3:
                del old[rng.randrange(len(old))]
            elif field.message_type:
                rng.choice(old).CopyFrom(copy.deepcopy(rng.choice(rng.choice(alike))))
            else:
                old[rng.randrange(len(old))] = changed(rng.choice(old), rng.choice(rng.choice(alike)))
        except ValueError:  # the field cannot hold that number
            message.ClearField(field.name)
    return model.SerializeToString()


def sb3(rng, data):
    def setting(text):
        entries = json.loads(text)
        entry = entries[rng.choice(["observation_space", "action_space", "policy_class"])]
        entry[":serialized:"] = base64.b64encode(
            pickled(rng, base64.b64decode(entry[":serialized:"]))
        ).decode()
        return json.dumps(entries).encode()

    def weights(inner):
        index = next(name for name in members(inner) if name.endswith("data.pkl"))
        return repacked(inner, index, lambda content: pickled(rng, content))

    changes = [("data", setting), ("data", lambda text: edited(rng, text)), ("policy.pth", weights)]
    return repacked(data, *rng.choice([*changes, ("policy.pth", lambda inner: damaged(rng, inner))]))


def checkpoint(rng, data):
    def header(content):
        return damaged(rng, content[:128]) + content[128:]

    changes = [("checkpoint.json", lambda text: edited(rng, text)), (rng.choice(list(members(data))), header)]
    return repacked(data, *rng.choice(changes), zipfile.ZIP_STORED)


EDITS = {"proof": proof, "onnx": network, "sb3": sb3, "normalize": pickled, "checkpoint": checkpoint}


@cache
def seeds(reader):
    """Names and contents."""
    if reader == "checkpoint":
        from martlet.verbs import checkpoints

        stored = archive.read(TESTS / "fixtures/grid-aslant.martlet")
        states = [stored, (csr_array(np.eye(3)), np.float32(1), [np.arange(6).reshape(2, 3).T, None, 0.5])]
        checkpoints.write({"seed": 0}, states, buffer := io.BytesIO())
        return [("checkpoint", repacked(buffer.getvalue(), None, None, zipfile.ZIP_STORED))]
    if reader == "proof":
        files = [file for file in (TESTS / "fixtures").glob("*.martlet") if "checkpoint" not in file.name]
    else:
        files = POLICIES.glob({"onnx": "*.onnx", "sb3": "*.zip", "normalize": "*.pkl"}[reader])
    return [(file.name, file.read_bytes()) for file in sorted(files)]


def points(x):
    return forms.interval(x.T[:, None], x.T[:, None], 0)


def draws(rng, part):
    shape = EPISODES, len(part)
    if isinstance(part, Gaussian):
        return part.mean + part.std * rng.standard_normal(shape)
    z = rng.triangular(0, 0.5, 1, shape) if isinstance(part, Triangular) else rng.random(shape)
    return (part.low * (1 - z) + part.high * z).clip(part.low, part.high)


@np.errstate(all="ignore")
def contradicted(result):
    """Whether episodes break a bound. They use the kernel's arithmetic, but none of its obligations."""
    claim, rng = result.proof.claim, np.random.default_rng(0)
    lo, hi = claim.initial.cover(*claim.whole)
    box = rng.integers(len(lo), size=EPISODES)
    x = (lo[box] + rng.random(lo[box].shape) * (hi - lo)[box]).clip(lo[box], hi[box])
    started = np.broadcast_to(claim.initial.contains(points(x))[0], EPISODES)
    going, failed, (steps, cost) = started.copy(), np.zeros(EPISODES, bool), np.zeros((2, EPISODES))
    last = min(claim.horizon or STEPS, STEPS)
    for step in range(last + 1):
        failed |= going & claim.may_fail(now := points(x))[0]
        going &= ~failed & ~claim.arrived(now)[0]
        if step == last:
            break
        w = np.hstack([np.empty((EPISODES, 0)), *(draws(rng, part) for part in claim.noise)])
        u, after = claim.move(result.proof.policy, now, points(w))
        after, steps = claim.saturated(after), steps + going
        x = np.broadcast_to((after.lo / 2 + after.hi / 2)[:, 0].T, x.shape)
        if result.expected_cost is not None:
            cost += np.where(going, rules.evaluate(claim.cost, now, u).lo[0, 0], 0)
    failed |= going & (claim.horizon == last and claim.target is not None)
    means = [(steps[started], result.expected_steps), (cost[started], result.expected_cost)]
    return lower_bound(failed.sum(), started.sum(), 1e-9) > result.failure_bound or any(
        bound is not None
        and len(sample) > 100
        and sample.mean() - 8 * sample.std() / len(sample) ** 0.5 > bound
        for sample, bound in means
    )


def run(seed, case, folder):
    """What came of one case. Any error but InputError is left to rise."""
    rng, reader = random.Random(f"{seed} {case}"), READERS[case % len(READERS)]
    name, data = rng.choice(seeds(reader))
    file = Path(folder, name)
    file.write_bytes(damaged(rng, data) if rng.random() < 0.2 else EDITS[reader](rng, data))
    try:
        if reader == "proof":
            result = ml.check(file)
            return "false bound" if result.proof and contradicted(result) else result.verdict
        if reader == "checkpoint":
            from martlet.verbs import checkpoints

            checkpoints.read(file)
        elif reader == "normalize":
            ml.load_policy((POLICIES / name).with_suffix(".zip"), normalize=file)
        else:
            ml.load_policy(file)
    except ml.InputError as error:
        return "out of memory" if "more memory than" in str(error) else "refused"
    return "read"


def work(pipe, seed, folder):
    warnings.simplefilter("ignore")
    for reader in EDITS:
        seeds(reader)
    cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    pipe.send("ready")
    while True:
        case = pipe.recv()
        try:
            pipe.send(run(seed, case, folder))
        except Exception as error:
            pipe.send(f"crash: {type(error).__name__}")


def outcomes(seed, cases, folder):
    """Each case with what came of it. A worker that dies or runs out of time is replaced."""
    context, left = multiprocessing.get_context("spawn"), list(reversed(cases))
    while left:
        pipe, theirs = context.Pipe()
        worker = context.Process(target=work, args=(theirs, seed, folder), daemon=True)
        worker.start()
        theirs.close()
        outcome = pipe.recv()
        while left and outcome not in ("out of time", "died"):
            pipe.send(case := left.pop())
            try:
                outcome = pipe.recv() if pipe.poll(SECONDS) else "out of time"
            except EOFError:
                outcome = "died"
            yield case, outcome
        worker.kill()
        worker.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--log", type=Path)
    parser.add_argument("--only", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for weights in POLICIES.glob("*.data"):
            shutil.copy(weights, folder)
        if options.only is not None:
            return print(run(options.seed, options.only, folder))
        with (options.log or Path(folder, "log")).open("a+", buffering=1) as log:
            log.seek(0)
            rows = [json.loads(line) for line in log]
            done = {case: what for seed, case, what in rows if seed == options.seed and case < options.cases}
            for case, what in outcomes(options.seed, sorted({*range(options.cases)} - {*done}), folder):
                done[case] = what
                print(json.dumps([options.seed, case, what]), file=log)
    for reader in EDITS:
        counts = Counter(what for case, what in done.items() if READERS[case % len(READERS)] == reader)
        print(f"{reader:11}{counts.total():7}  {dict(sorted(counts.items()))}")
    faults = {case: what for case, what in done.items() if what not in FINE}
    print(f"faults: {faults}")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
