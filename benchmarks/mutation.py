"""Mutation testing of the kernel: each change below, made alone, should fail a test in tests/kernel.

    check      a `require...` call, a `raise`, an `assert` or an `undefined_where` is dropped
    operand    one side of an `and`, `or`, `&`, `|` or chain of comparisons is dropped
    flip       a comparison is negated
    strict     < and <= change places, as do > and >=
    rounding   an outward rounding gives the plain value, or one use of an error term is 0

    python benchmarks/mutation.py [--budget SECONDS] [--only REGEX] [--state FILE]

Each mutant runs in a fork, against the tests that reach its line, until one fails. Only a failed test kills:
one that hangs or crashes is passed over. A mutant with a reason in mutation.toml stops when its budget is
spent, and the next run takes it on from there. The exit code is 1 if another survives. It needs Linux.
"""

import __future__

import argparse
import ast
import copy
import gc
import hashlib
import importlib
import itertools
import json
import math
import os
import re
import resource
import select
import signal
import sys
import tempfile
import threading
import time
import tomllib
import traceback
from collections import Counter, defaultdict
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parents[1]
KERNEL, TESTS = ROOT / "src/martlet/kernel", ROOT / "tests"
REASONS = Path(__file__).with_suffix(".toml")
KINDS = "check", "operand", "flip", "strict", "rounding"
GLANCE = 0.3  # seconds for each mutant at first, so that the hard ones gain from what killed the others
MEMORY = 3 * 2**30  # that a fork may add to its address space

ORDERS = {ast.Lt: ast.GtE, ast.Gt: ast.LtE, ast.Eq: ast.NotEq, ast.Is: ast.IsNot, ast.In: ast.NotIn}
FLIPS, STRICTS = (
    pairs | {b: a for a, b in pairs.items()} for pairs in (ORDERS, {ast.Lt: ast.LtE, ast.Gt: ast.GtE})
)
ROUNDINGS = {"up", "down", "raised", "np.nextafter"}
TERMS = {"EPS", "TINY", "FLOOR", "ERFC_ERROR", "error", "loss", "rounding", "cutoff", "slack"}


# The mutants.


class Mutant(NamedTuple):
    key: str  # the function, the change and which occurrence it is there, so that lines may move
    kind: str
    module: str
    function: str
    lines: set[int]  # empty for a default argument, which no line reads
    top: ast.stmt
    old: ast.AST
    new: ast.AST


def _comparisons(node):
    for i, op in enumerate(node.ops):
        for kind, swaps in (("flip", FLIPS), ("strict", STRICTS)):
            if type(op) in swaps:
                ops = [*node.ops[:i], swaps[type(op)](), *node.ops[i + 1 :]]
                yield kind, ast.Compare(node.left, ops, node.comparators)
    if len(node.ops) > 1:
        yield "operand", ast.Compare(node.left, node.ops[:-1], node.comparators[:-1])
        yield "operand", ast.Compare(node.comparators[0], node.ops[1:], node.comparators[1:])


def _calls(node):
    name = ast.unparse(node.func)
    last = name.rpartition(".")[2]
    if last.lstrip("_").startswith("require"):
        yield "check", ast.Tuple(node.args, ast.Load())  # the arguments may assign
    elif last == "undefined_where":
        yield "check", node.args[1]
    elif name in ROUNDINGS:
        yield "rounding", node.args[0]
    elif name in ("sum_up", "sum_down"):
        yield "rounding", ast.BinOp(node.args[0], ast.Add(), node.args[1])
    elif name == "dot_error":
        yield "rounding", ast.Constant(0.0)


def changes(node):
    """Pairs of a kind and what takes the node's place."""
    match node:
        case ast.Raise() | ast.Assert():
            yield "check", ast.Pass()
        case ast.Call():
            yield from _calls(node)
        case ast.Compare():
            yield from _comparisons(node)
        case ast.BoolOp(op, values):
            for i in range(len(values)):
                rest = values[:i] + values[i + 1 :]
                yield "operand", ast.BoolOp(op, rest) if rest[1:] else rest[0]
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right):
            yield from (("operand", left), ("operand", right))
        case ast.AugAssign(target, ast.BitAnd() | ast.BitOr(), value):
            yield from (("operand", ast.Pass()), ("operand", ast.Assign([target], value, lineno=0)))
        case ast.Name("PI_ABOVE", ast.Load()):
            yield "rounding", ast.parse("np.pi", mode="eval").body
        case ast.Name(name, ast.Load()) if name in TERMS:
            yield "rounding", ast.Constant(0.0)
        case ast.BinOp(ast.Constant(2.0), ast.Pow(), ast.UnaryOp(ast.USub())):
            yield "rounding", ast.Constant(0.0)


def _walk(node, parents=()):
    """Nodes with their ancestors, innermost last. Annotations never run."""
    yield node, parents
    for field, value in ast.iter_fields(node):
        if field not in ("annotation", "returns"):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from _walk(child, (*parents, node))


def _text(node):
    text = ast.unparse(node)
    return text if len(text) <= 60 else f"{text[:36]}...{text[-21:]}"


def mutants_of(module, source):
    seen = Counter()
    for node, parents in _walk(ast.parse(source)):
        if not any(isinstance(parent, ast.FunctionDef) for parent in parents):
            continue
        scopes = [parent.name for parent in parents if isinstance(parent, ast.FunctionDef | ast.ClassDef)]
        function = ".".join([module, *scopes])
        for kind, new in changes(node):
            if kind == "rounding" and module in ("archive", "proof"):  # where `error` is an exception
                continue
            statement = next(n for n in (node, *parents[::-1]) if isinstance(n, ast.stmt))
            lines = {statement.lineno, *range(node.lineno, node.end_lineno + 1)}
            lines = set() if isinstance(statement, ast.FunctionDef) else lines
            if kind == "check" or (kind == "rounding" and isinstance(node, ast.Call | ast.Name)):
                key = f"{function}: no {_text(node)}"
            else:
                key = f"{function}: {_text(node)} -> {_text(new)}"
            seen[key] += 1
            key += f" #{seen[key]}" * (seen[key] > 1)
            yield Mutant(key, kind, module, function, lines, parents[1], node, new)


def _codes(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def patch(mutant, functions):
    """Swap the code of the live functions, so that every name which is bound to one sees the change."""
    # The old node stays in a dead branch, so that closures keep their variables.
    true = ast.Constant(True)
    if isinstance(mutant.old, ast.stmt):
        new = ast.If(true, [mutant.new], [mutant.old])
    else:
        new = ast.IfExp(true, mutant.new, mutant.old)
    top = copy.deepcopy(mutant.top, {id(mutant.old): ast.copy_location(new, mutant.old)})
    for node in ast.walk(new):
        if not hasattr(node, "end_lineno") or node.end_lineno is None:
            ast.copy_location(node, mutant.old)
    file = str(KERNEL / f"{mutant.module}.py")
    whole = compile(ast.Module([top], []), file, "exec", __future__.annotations.compiler_flag)
    codes = {(code.co_qualname, code.co_firstlineno): code for code in _codes(whole)}
    found = [f for f in functions[file] if (f.__code__.co_qualname, f.__code__.co_firstlineno) in codes]
    assert found, mutant.key
    for function in found:
        function.__code__ = codes[function.__code__.co_qualname, function.__code__.co_firstlineno]
        if not mutant.lines:
            function.__defaults__ = tuple(
                eval(ast.unparse(d), function.__globals__) for d in top.args.defaults
            )


# Running tests in forks.


def forked(work, patience):
    """What `work` yields in a fork. It ends early if the fork dies, or is silent for `patience()` seconds."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size + MEMORY, size + MEMORY))
            with open(writing, "w", buffering=1) as pipe:
                for message in work():
                    print(json.dumps(message), file=pipe)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writing)
    try:
        rest = b""
        while select.select([reading], [], [], patience())[0] and (data := os.read(reading, 2**16)):
            *lines, rest = (rest + data).split(b"\n")
            yield from map(json.loads, lines)
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        os.close(reading)


def passes(item, explain=False):
    try:
        item.ihook.pytest_runtest_setup(item=item)
        item.runtest()
        item.ihook.pytest_runtest_teardown(item=item, nextitem=None)
    except (Exception, pytest.fail.Exception):
        if explain:
            traceback.print_exc()
        return False
    return True


def digest(*paths):
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:8]


class Campaign:
    """A pytest plugin that takes the place of its loop over the tests."""

    def __init__(self, mutants, listed, options, folder):
        self.mutants, self.listed, self.options, self.folder = mutants, listed, options, folder
        version = digest(*sorted(KERNEL.glob("*.py")), TESTS / "oracle.py", TESTS / "proofs.py")
        self.state = {"version": version, "tests": {}, "killers": {}, "tried": {}}
        if options.state.exists() and (old := json.loads(options.state.read_text()))["version"] == version:
            self.state = old
        self.tests, self.killers = self.state["tests"], self.state["killers"]
        self.tried = defaultdict(list, self.state["tried"])
        self.kills, self.misses = Counter(), Counter()
        self.left, self.hung = {}, Counter()  # by survivor: the tests not yet run, and those that never ended

    @pytest.fixture
    def tmp_path(self):
        """pytest's own needs the reports that are skipped here."""
        return Path(tempfile.mkdtemp(dir=self.folder))

    def save(self):
        partial = self.options.state.with_suffix(".partial")
        partial.write_text(json.dumps(self.state | {"tried": self.tried}))
        partial.replace(self.options.state)

    def pytest_runtestloop(self, session):
        if session.testsfailed:
            pytest.exit("The tests cannot be collected.", 2)
        versions = {path: digest(path) for path in {item.path for item in session.items}}
        self.items = {
            f"{item.path.name}@{versions[item.path]}::{item.name}": item
            for item in session.items
            if "these_tests_fail" not in item.name  # these mutate the kernel themselves
        }
        modules = [
            importlib.import_module(f"martlet.kernel.{path.stem}") for path in KERNEL.glob("[a-z]*.py")
        ]
        self.caches = [v for module in modules for v in vars(module).values() if hasattr(v, "cache_clear")]
        self.caches = [cache for cache in self.caches if cache.__name__ not in ("_blas", "get_type_hints")]
        importlib.import_module("martlet.kernel.chunks")._blas()
        importlib.import_module("martlet.verbs.check")
        self.functions = defaultdict(list)
        for value in gc.get_objects():
            if type(value) is FunctionType:
                self.functions[value.__code__.co_filename].append(value)
        gc.freeze()
        self.survey()
        for mutant in self.mutants:
            if self.killers.get(mutant.key) in self.items:
                self.learn(mutant, self.killers[mutant.key], self.kills)
            else:
                self.killers.pop(mutant.key, None)
        try:
            for count, mutant in enumerate(self.mutants, 1):
                if mutant.key not in self.killers:
                    self.attack(mutant, self.options.budget if mutant.key in self.listed else GLANCE)
                if count % 100 == 0:
                    print(f"{count} of {len(self.mutants)}, {len(self.left)} alive", file=sys.stderr)
                    self.save()
            for mutant in self.mutants:
                if mutant.key in self.left and mutant.key not in self.listed:
                    self.attack(mutant, math.inf)
        finally:
            self.save()
        self.control()
        return True

    def control(self):
        """A test that fails in a fork of its own with no mutant would kill anything."""
        for name in sorted({self.killers[m.key] for m in self.mutants if m.key in self.killers}):
            if list(forked(lambda name=name: [passes(self.items[name], explain=True)], lambda: 60)) != [True]:
                pytest.exit(f"{name} fails by itself on the kernel as it is.", 2)

    def survey(self):
        """The time that each new test takes, and the kernel's lines that it reaches."""
        new, folder = [name for name in self.items if name not in self.tests], str(KERNEL)

        def work():
            reached = defaultdict(set)

            def line(frame, event, arg):
                reached[frame.f_code.co_filename].add(frame.f_lineno)
                return line

            def call(frame, event, arg):
                return line if frame.f_code.co_filename.startswith(folder) else None

            threading.settrace(call)
            sys.settrace(call)
            for name in new:
                reached.clear()
                for cache in self.caches:
                    cache.cache_clear()
                start = time.perf_counter()
                if not passes(self.items[name], explain=True):
                    return
                yield name, time.perf_counter() - start, {Path(f).stem: list(at) for f, at in reached.items()}

        for name, seconds, lines in forked(work, lambda: 120):
            self.tests[name] = seconds, lines
        for name in self.tests.keys() - self.items.keys():
            del self.tests[name]
        self.save()
        if broken := [name for name in new if name not in self.tests]:
            pytest.exit(f"{broken[0]} fails on the kernel as it is.", 2)

    @staticmethod
    def learn(mutant, name, counter):
        for test in (name, name.partition("[")[0]):
            counter.update((scope, test) for scope in (mutant.function, mutant.module))

    def queue(self, mutant):
        """The tests that reach the mutant and have not passed on it, by the chance of a kill per second."""

        def promise(name):
            family, own = name.partition("[")[0], name.startswith(f"test_{mutant.module}")
            kills = self.kills[mutant.function, name] + 0.1 * self.kills[mutant.module, name]
            kills += 0.1 * bool(self.kills[mutant.function, family])
            seconds, lines = self.tests[name]
            focus = len(lines[mutant.module]) / sum(map(len, lines.values()))
            siblings[family] += 1  # the cases of one test tend to pass or fail together
            prior = (0.1 if own else 0.03) * (0.1 + focus) / siblings[family] ** 0.5
            return (kills + prior) / (3 + self.misses[mutant.function, name]) / (seconds + 0.003)

        tried, siblings = set(self.tried[mutant.key]), Counter()
        names = [
            name
            for name, (_, lines) in self.tests.items()
            if name not in tried and mutant.module in lines
            if not mutant.lines or not mutant.lines.isdisjoint(lines[mutant.module])
        ]
        return sorted(names, key=promise, reverse=True)

    def attack(self, mutant, budget):
        queue, end = self.queue(mutant), time.monotonic() + budget

        def work():
            patch(mutant, self.functions)
            for cache in self.caches:
                cache.cache_clear()
            yield "patched"
            for name in queue:
                yield passes(self.items[name])

        while queue and time.monotonic() < end:
            results = forked(work, lambda: 1 + 3 * self.tests[queue[0]][0])
            if next(results, None) != "patched":
                pytest.exit(f"Cannot apply {mutant.key}", 2)
            for passed in results:
                name = queue.pop(0)
                self.learn(mutant, name, self.misses if passed else self.kills)
                if not passed:
                    self.killers[mutant.key] = name
                    del self.tried[mutant.key]
                    self.left.pop(mutant.key, None)
                    return results.close()
                self.tried[mutant.key].append(name)
                if not queue or time.monotonic() > end:
                    results.close()
                    break
            else:
                self.hung[mutant.key] += 1
                self.tried[mutant.key].append(queue.pop(0))
        self.left[mutant.key] = len(queue)


# The report.


def report(mutants, left, groups, listed):
    """Markdown, and the survivors that no group lists."""
    lines = ["| Kind | Mutants | Killed | Survivors | Of these, with tests still to run |", "|---" * 5 + "|"]
    for kind in (*KINDS, "all"):
        keys = [mutant.key for mutant in mutants if kind in (mutant.kind, "all")]
        alive = [left[key] for key in keys if key in left]
        counts = len(keys), len(keys) - len(alive), len(alive), sum(map(bool, alive))
        lines.append(f"| {kind} | {' | '.join(map(str, counts))} |")
    lines += ["", "| Class | Survivors | Reason |", "|---|---|---|"]
    for group in groups:
        if count := len(left.keys() & set(group["mutants"])):
            lines.append(f"| {group['class']} | {count} | {' '.join(group['reason'].split())} |")
    unlisted = [key for key in left if key not in listed]
    stale = [mutant.key for mutant in mutants if mutant.key in listed and mutant.key not in left]
    for title, keys in (("Survivors with no reason", unlisted), ("Listed, but killed", stale)):
        if keys:
            lines += [
                "",
                f"## {title}",
                "",
                *(f"- `{key}`{' (tests left)' * bool(left.get(key))}" for key in keys),
            ]
    return "\n".join(lines), unlisted


def all_mutants():
    files = sorted(KERNEL.glob("*.py"))
    return list(itertools.chain.from_iterable(mutants_of(path.stem, path.read_text()) for path in files))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--budget", type=float, default=1.0, help="seconds for each listed survivor, or inf")
    parser.add_argument("--only", default="", help="a pattern to find in a mutant's 'kind key'")
    parser.add_argument(
        "--state", type=Path, default=ROOT / ".pytest_cache/mutation.json", help="kept between runs"
    )
    options = parser.parse_args()
    options.state.parent.mkdir(parents=True, exist_ok=True)
    sys.path.insert(0, str(ROOT / "src"))
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    mutants = [mutant for mutant in all_mutants() if re.search(options.only, f"{mutant.kind} {mutant.key}")]
    groups = tomllib.loads(REASONS.read_text())["group"]
    listed = {key for group in groups for key in group["mutants"]}
    plugins = "cacheprovider", "tmpdir", "logging", "faulthandler", "unraisableexception", "threadexception"
    with tempfile.TemporaryDirectory() as folder:
        campaign = Campaign(mutants, listed, options, folder)
        flags = ["-qq", "-s", "-Wignore", "--noconftest", "--assert=plain"]
        if code := pytest.main([str(TESTS / "kernel"), *flags, *(f"-pno:{p}" for p in plugins)], [campaign]):
            return max(int(code), 2)
    text, unlisted = report(mutants, campaign.left, groups, listed)
    print(f"{text}\n\nSurvivors on which a test hung or crashed in this run: ", end="")
    print(", ".join(f"`{key}`" for key in campaign.hung if key in campaign.left) or "none")
    return 1 if unlisted else 0


if __name__ == "__main__":
    sys.exit(main())
