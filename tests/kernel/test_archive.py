"""A proof file gives back what was written, and any other file is refused with its cause."""

import re
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from proofs import contents, halving, policy, risky, zipped

from martlet.errors import InputError
from martlet.kernel import archive, limits
from martlet.kernel.noise import Triangular, Uniform
from martlet.kernel.proof import verify
from martlet.kernel.regions import Ball, Box

DATA = archive.dumps(halving())


@pytest.fixture
def read(tmp_path):
    def reading(data):
        (tmp_path / "proof.martlet").write_bytes(data)
        return archive.read(tmp_path / "proof.martlet")

    return reading


@pytest.mark.parametrize("make", [halving, risky])
def test_a_round_trip_keeps_the_proof_the_finding_and_the_bytes(read, make):
    data = archive.dumps(make())
    back = read(data)
    assert archive.same(back, make())
    assert verify(back) == verify(make()) and verify(back).verdict == "proved"
    assert archive.dumps(back) == data == archive.dumps(make())


def test_the_bytes_do_not_depend_on_the_clock(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 2e9)
    assert archive.dumps(halving()) == DATA


@pytest.mark.parametrize("weight", [0.1, 1 / 3, -0.0, 5e-324, 1.7976931348623157e308])
def test_numbers_keep_every_bit(read, weight):
    back = read(archive.dumps(replace(halving(), policy=policy(weight))))
    assert back.policy.nodes[0].data[0].tobytes() == np.float64(weight).tobytes()


def test_same_tells_the_smallest_differences():
    assert archive.same(Box(0, 1) | Ball(0, 1), Box(0, 1) | Ball(0, 1))
    assert not archive.same(policy(1), policy(np.nextafter(1, 2)))
    assert not archive.same(Uniform(0, 1), Triangular(0, 1))
    assert not archive.same(Ball(0, 1), Ball(0, 1, np.inf))
    assert not archive.same(Box(0, 1) | Box(1, 2), Box(0, 1) & Box(1, 2))
    assert not archive.same(np.zeros((2, 3)), np.zeros((3, 2)))
    assert not archive.same(None, Box(0, 1))


def test_a_path_that_cannot_be_read(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*absent: No such file"):
        archive.read(tmp_path / "absent")


@pytest.mark.parametrize(
    "data", [b"", b"problem = 1\n", DATA[:30], DATA[: len(DATA) // 2], DATA[:-1]], ids=len
)
def test_files_that_are_truncated_or_no_zip(read, data):
    with pytest.raises(InputError, match=r"not a valid proof file \(File is not a zip file\)"):
        read(data)


def test_a_file_that_lacks_its_start(read):
    with pytest.raises(InputError, match="not a valid proof file"):
        read(DATA[100:])


@pytest.mark.parametrize("version", [0, 2, "1", None])
def test_another_version_is_named_and_not_called_damaged(read, version):
    document, members = contents(DATA)
    with pytest.raises(InputError, match=f"version {version!r}, but this Martlet reads version 1") as caught:
        read(zipped(document | {"version": version}, members))
    assert "whole copy" not in str(caught.value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda document, members: document.pop("format"), "holds no proof"),
        (lambda document, members: document.pop("version"), "missing or unknown: 'version'"),
        (lambda document, members: document.update(proof=document["proof"]["claim"]), "holds no proof"),
        (lambda document, members: document["proof"].update(type="Path"), "missing or unknown: 'Path'"),
        (lambda document, members: document["proof"].pop("obligations"), "obligations"),
        (lambda document, members: document["proof"].update(trusted=True), "trusted"),
        (lambda document, members: document["proof"]["starts"]["at"].update(type="object"), "'object'"),
        (lambda document, members: document["proof"]["policy"]["nodes"][0].update(op="eval"), "`eval` node"),
        (lambda document, members: members.pop("arrays/0"), "arrays/0"),
        (lambda document, members: members.update({"arrays/0": members["arrays/0"][:-8]}), "reshape"),
        (lambda document, members: members.update({"proof.json": "{"}), "Expecting"),
        (lambda document, members: members.update({"proof.json": "[]"}), "holds no proof"),
        (lambda document, members: members.update({"proof.json": "[" * 100_000}), "valid proof file"),
    ],
)
def test_malformed_contents(read, change, cause):
    document, members = contents(DATA)
    change(document, members)
    with pytest.raises(InputError, match=cause):
        read(zipped(document, members))


def test_other_packings_and_huge_files_are_not_unpacked(read, monkeypatch):
    with pytest.raises(InputError, match="packed in an unknown way"):
        read(zipped(*contents(DATA), zipfile.ZIP_LZMA))
    monkeypatch.setitem(limits.LIMITS, "bytes", len(DATA))
    with pytest.raises(InputError, match="too large to check"):
        read(DATA)


def test_a_changed_byte_is_refused_or_changes_nothing(read):
    rng, original, refused = np.random.default_rng(0), halving(), 0
    for at in [*rng.choice(len(DATA), 200), *range(len(DATA) - 300, len(DATA))]:
        damaged = bytearray(DATA)
        damaged[at] ^= int(rng.choice([1, 4, 6, 128, 255]))
        try:
            assert archive.same(read(damaged), original)
        except InputError as error:
            assert re.search("not a valid proof file|too large to check", str(error)) and "()" not in str(
                error
            )
            refused += 1
    assert refused > 200
