"""`check`: recheck a proof file with the kernel alone."""

from __future__ import annotations

import dataclasses
import os
import time
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from martlet.errors import InputError, require
from martlet.formats.onnx_writer import sha256
from martlet.kernel import archive, limits
from martlet.kernel.proof import Finding, Proof, verify
from martlet.model.policy import Policy
from martlet.verbs import sentences
from martlet.verbs.loading import PathLike, PolicyLike, as_policy, as_problem
from martlet.verbs.result import Result

if TYPE_CHECKING:
    from martlet.model.problem import Problem

TIMEOUT = 7200.0


def check(
    path: PathLike,
    *,
    problem: Problem | PathLike | None = None,
    policy: PolicyLike | None = None,
    normalize: PathLike | None = None,
    rescale_actions: bool | None = None,
    probability: float | None = None,
    timeout: float | None = None,
) -> Result:
    """Recompute a proof, from its file or its run's folder, without running any of its author's code.

    With `problem` (asked at `probability`, if given) or `policy`, the proof must be about exactly those.
    The file is refused if it takes more than `timeout` seconds, by default two hours.
    """
    start = time.monotonic()
    require(isinstance(path, str | os.PathLike), f"Give the path of a proof.martlet, not {path!r}.")
    require(
        problem is not None or probability is None, "`probability` goes with `problem`. Give both or neither."
    )
    require(
        policy is not None or (normalize is None and rescale_actions is None),
        "`normalize` and `rescale_actions` go with `policy`. Give it too, or leave them out.",
    )
    require(
        timeout is None or (isinstance(timeout, Real) and timeout > 0),
        f"`timeout` must be a positive number of seconds, but got {timeout!r}.",
    )
    file = Path(path, "proof.martlet") if os.path.isdir(path) else Path(path)
    proof, finding = _recomputed(file, timeout or TIMEOUT)
    if finding.verdict != "proved":
        finding = dataclasses.replace(
            finding, reason=f"{finding.reason} Run `martlet solve` for a new proof."
        )
    other_policy = _other_policy(proof, policy, normalize=normalize, rescale_actions=rescale_actions)
    if mismatch := other_policy or _other_problem(proof, problem, probability):
        finding = Finding(reason=mismatch)
    return Result(
        **dataclasses.asdict(finding),
        claim=sentences.proved(proof.claim, finding),
        probability=proof.claim.probability,
        policy=Policy(proof.policy),
        proof=None if finding.failure_bound is None else proof,
        policy_sha256=sha256(Policy(proof.policy)),
        policy_changed=other_policy is not None,
        seconds=time.monotonic() - start,
    )


def _recomputed(file: Path, timeout: float) -> tuple[Proof, Finding]:
    before = limits.DEADLINE.set(time.monotonic() + timeout)
    try:
        proof = archive.read(file)
        try:
            require(Policy(proof.policy).single, "the policy's weights are not float32 numbers")
            return proof, verify(proof)
        except archive.MALFORMED as error:
            raise archive.invalid(file, error) from None
    except TimeoutError:
        raise InputError(f"{file} was not checked within {timeout:g} s. Give a longer `timeout`.") from None
    finally:
        limits.DEADLINE.reset(before)


def _other_policy(proof: Proof, policy: PolicyLike | None, **options: Any) -> str | None:
    if policy is None:
        return None
    sizes = proof.claim.observe.size, proof.claim.actions
    if archive.same(as_policy(policy, *sizes, **options).graph, Policy(proof.policy).fitted(*sizes).graph):
        return None
    return (
        "The proof is about another policy than the one given. Use the policy.onnx from the proof's own run."
    )


def _other_problem(proof: Proof, problem: Problem | PathLike | None, probability: float | None) -> str | None:
    if problem is None:
        return None
    claim = as_problem(problem, probability).claim
    names = [field.name for field in dataclasses.fields(claim) if field.name != "cost" or proof.cost]
    different = [name for name in names if not archive.same(getattr(claim, name), getattr(proof.claim, name))]
    if different == ["probability"]:
        return (
            f"The proof is for the probability {proof.claim.probability!r}, but the problem asks for "
            f"{claim.probability!r}. If that is meant, pass `--probability {proof.claim.probability!r}`."
        )
    if different:
        return (
            f"The proof is about another problem: they differ in {', '.join(different)}. Solve the one given."
        )
    return None
