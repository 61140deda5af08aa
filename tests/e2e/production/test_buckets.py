"""The buckets' rules, which apply only over TLS and on Amazon S3. moto stands in for it."""

import json
import shutil
from pathlib import Path

import pytest

from tidegate.ops.cluster.programs import ProgramFailed, run
from tidegate.ops.sandbox.s3 import running_s3

MODULE = Path(__file__).parents[3] / "terraform/modules/platform"
UPLOADS = {"Effect": "Allow", "Principal": {"AWS": "123456789012"}, "Action": "s3:PutObject"}
EXPIRY = {"ID": "ours", "Status": "Enabled", "Filter": {"Prefix": ""}, "Expiration": {"Days": 400}}


@pytest.fixture
def amazon(tmp_path_factory):
    with running_s3(tmp_path_factory.mktemp("s3"), "moto") as server:
        yield server


@pytest.fixture
def apply(needs, amazon, tmp_path):
    needs("terraform")
    for name in ("buckets.tf", "variables.tf", "versions.tf"):
        shutil.copy(MODULE / name, tmp_path)
    url = amazon.connection["extra"]["endpoint_url"]
    aws = {"region": "us-east-1", "access_key": "unused", "secret_key": "unused", "s3_use_path_style": True}
    aws |= {"endpoints": dict.fromkeys(("s3", "s3control", "sts"), url)}
    for skipped in ("credentials_validation", "metadata_api_check", "requesting_account_id"):
        aws[f"skip_{skipped}"] = True
    (tmp_path / "aws.tf.json").write_text(json.dumps({"provider": {"aws": aws}}))
    run("terraform", f"-chdir={tmp_path}", "init", "-input=false")

    def apply(*own):
        values = {"postgres": {"host": "db", "sslmode": "require"}, "s3": {}, "connections": {}}
        values |= {"bucket_prefix": "acme", "buckets_with_own_rules": own}
        (tmp_path / "test.auto.tfvars.json").write_text(json.dumps(values))
        return run("terraform", f"-chdir={tmp_path}", "apply", "-input=false", "-no-color", "-auto-approve")

    return apply


def test_buckets_take_tls_only_and_a_teams_own_rules_are_never_replaced(amazon, apply):
    def rules(bucket):
        return [one["ID"] for one in s3.get_bucket_lifecycle_configuration(Bucket=bucket)["Rules"]]

    def policy(bucket):
        return json.loads(s3.get_bucket_policy(Bucket=bucket)["Policy"])["Statement"]

    s3, uploads = amazon.client(), [UPLOADS | {"Resource": "arn:aws:s3:::acme-drop/*"}]
    apply("drop", "logs")
    s3.put_bucket_policy(Bucket="acme-drop", Policy=json.dumps({"Statement": uploads}))
    s3.put_bucket_lifecycle_configuration(Bucket="acme-logs", LifecycleConfiguration={"Rules": [EXPIRY]})

    with pytest.raises(ProgramFailed) as refusal:
        apply()

    said = " ".join(str(refusal.value).split())
    assert said.count("Error:") == 2
    assert "acme-drop has a policy of your own" in said
    assert "acme-logs has lifecycle rules of your own" in said
    assert (policy("acme-drop"), rules("acme-logs")) == (uploads, ["ours"])
    assert ([one["Sid"] for one in policy("acme-raw")], rules("acme-raw")) == (
        ["TlsOnly"],
        ["aborted-uploads"],
    )
