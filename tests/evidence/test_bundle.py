"""The bundle: what it holds, and that nothing in it can change unnoticed."""

import base64
import hashlib
import json
import shutil
import stat
import subprocess
import sys

import msgspec
import pytest

from tests.releases import gate, lane
from truegate.core.errors import Refused
from truegate.core.release import GateReport
from truegate.evidence.envelope import seal
from truegate.evidence.keys import read_public_key
from truegate.evidence.statement import statement
from truegate.evidence.verifying import verify_bundle

SIGNED = ("--bundle", "out", "--key", "key")
VERIFY = ("verify", "out", "--key", "key.pub")
TEST_RESULT = "https://in-toto.io/attestation/test-result/v0.1"


@pytest.fixture
def bundle(project):
    project.cli("keygen", "key", code=0)
    project.write("app.whl", "wheel")
    lanes = {"a": lane(project, "a", "+"), "b": lane(project, "b", "++")}
    checks = {"tests": [sys.executable, "-c", "print('fine')"]}
    project.write(
        "release.yaml",
        {"lanes": lanes, "checks": checks, "artifacts": ["app.whl"], "require_live": False},
    )
    project.commit()
    gate(project, *SIGNED, code=0)
    return project.folder / "out"


def files(folder):
    return {str(it.relative_to(folder)): it.read_bytes() for it in folder.rglob("*.json")}


def stated(project):
    return json.loads(base64.b64decode(project.read("out/attestation.json")["payload"]))


def test_it_attests_the_reports_the_checks_the_commit_and_the_artifacts(project, bundle):
    held, found, report = files(bundle), stated(project), project.read("out/gate.json")
    assert held.pop("attestation.json") and set(held) == {
        "gate.json",
        "lanes/a.json",
        "lanes/b.json",
    }
    assert {it["name"]: it["digest"]["sha256"] for it in found["subject"]} == {
        name: hashlib.sha256(data).hexdigest()
        for name, data in (held | {"app.whl": b"wheel"}).items()
    }
    assert (found["predicateType"], found["predicate"]["result"]) == (TEST_RESULT, "WARNED")
    assert report["commit"] == project.git("rev-parse", "HEAD").decode().strip()
    assert report["checks"]["tests"]["output"] == "fine\n" and report["platform"]["python"]
    shutil.rmtree(project.folder / ".truegate")
    assert "verdict advisory" in project.cli(*VERIFY, "--artifact", "app.whl", code=0).stdout
    project.write("app.whl", "other")
    assert "none of the bundle's artifacts" in project.refusal(*VERIFY, "--artifact", "app.whl")


@pytest.mark.parametrize("signed", [True, False])
def test_no_byte_of_any_file_can_change(project, bundle, signed):
    if not signed:
        gate(project, "--bundle", "out", code=0)
    keys = [None, read_public_key(project.folder / "key.pub")] if signed else [None]
    for name, data in files(bundle).items():
        # The other files are hashed whole, so a few of their bytes stand for all.
        for at in range(0, len(data), 1 if name == "attestation.json" else 199):
            project.write(f"out/{name}", data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
            with pytest.raises(Refused):
                verify_bundle(bundle, keys[at % len(keys)])
        project.write(f"out/{name}", data + b"\n")
        assert name in project.refusal("verify", "out")
        project.write(f"out/{name}", data)
    project.cli("verify", "out", code=0)


def test_no_file_can_go_or_be_added(project, bundle):
    for name, data in files(bundle).items():
        (bundle / name).unlink()
        assert f"{name} is missing" in project.refusal(*VERIFY)
        project.write(f"out/{name}", data)
    project.write("out/lanes/c.json", "{}")
    assert "lanes/c.json was added" in project.refusal(*VERIFY)


def test_a_key_refuses_another_signer_and_no_signer(project, bundle):
    project.cli("keygen", "other", code=0)
    assert "not with the one given" in project.refusal("verify", "out", "--key", "other.pub")
    gate(project, "--bundle", "out", code=0)
    assert "not signed" in project.refusal(*VERIFY)
    assert "anyone could have written it" in project.cli("verify", "out", code=0).stdout


@pytest.mark.parametrize("lanes_too", [False, True])
def test_a_blocked_gate_is_bundled_and_new_hashes_do_not_turn_it_green(project, bundle, lanes_too):
    lane(project, "b", "+-")
    report = gate(project, *SIGNED, code=1)
    assert stated(project)["predicate"]["failedTests"] == ["lane:b"]
    assert "verdict blocked" in project.cli(*VERIFY, code=1).stdout
    for forged in (report, report["lanes"]["b"])[: 1 + lanes_too]:
        forged.update(verdict="advisory", reasons=[])
    project.write("out/gate.json", report)
    digests = {
        name: f"sha256:{hashlib.sha256(it).hexdigest()}" for name, it in files(bundle).items()
    }
    del digests["attestation.json"]
    forgery = seal(statement(msgspec.convert(report, GateReport), digests), None)
    project.write("out/attestation.json", forgery)
    assert "does not follow from its" in project.refusal("verify", "out")


def test_a_diagnostic_gate_is_refused_a_bundle_before_it_spends(project, server):
    judged = [{"type": "judge", "model": server.model()}]
    project.write(
        "release.yaml", {"lanes": {"a": lane(project, "a", "+", server.model(), graders=judged)}}
    )
    flags = ("--confirm-paid", "--no-judge", "--bundle", "out")
    assert "not evidence" in project.refusal("gate", "release.yaml", *flags)
    assert not server.requests


def test_only_an_earlier_bundle_is_replaced(project, bundle):
    gate(project, *SIGNED, code=0, lanes={"b": "b.yaml"})
    assert "1 lane" in project.cli(*VERIFY, code=0).stdout
    project.write("out/notes.txt", "mine")
    before = project.files()
    for folder in ("out", ".", "app.whl"):
        assert "new" in project.refusal("gate", "release.yaml", "--bundle", folder)
    assert project.files() == before


def test_keys_are_private_never_overwritten_and_checked_before_the_run(project, bundle):
    assert stat.S_IMODE((project.folder / "key").stat().st_mode) == 0o600
    before = project.files()
    assert "already there" in project.refusal("keygen", "key")
    said = project.refusal("gate", "release.yaml", "--bundle", "out", "--key", "key.pub")
    assert "private key" in said
    assert "BEGIN" not in project.refusal("verify", "out", "--key", "key")
    assert project.files() == before


def test_cosign_accepts_it_offline(project, bundle, needs):
    needs(shutil.which("cosign"), "cosign is not installed")
    project.cli("keygen", "other", code=0)
    project.cli(*VERIFY, "--sigstore", "out.sigstore.json", code=0)
    # With a root of its own, cosign does not ask Sigstore's servers for theirs.
    project.write(
        "root.json", {"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}
    )

    def accepts(subject, key="key.pub"):
        words = ["cosign", "verify-blob-attestation", "--key", key, "--type", TEST_RESULT]
        words += ["--bundle", "out.sigstore.json", "--insecure-ignore-tlog"]
        words += ["--trusted-root", "root.json", subject]
        return subprocess.run(words, capture_output=True, check=False).returncode == 0

    assert accepts("out/gate.json") and accepts("out/lanes/a.json") and accepts("app.whl")
    assert not accepts("release.yaml") and not accepts("out/gate.json", "other.pub")
