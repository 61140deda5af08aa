import pytest

from tidegate.ops.cluster import jobs
from tidegate.ops.cluster.programs import ProgramFailed

FULL = {"type": "PodScheduled", "status": "False", "message": "0/1 nodes are available: Insufficient cpu."}


class Kubernetes:
    """Answers as kubectl does for a job whose pods stay as they are. Its clock moves when one sleeps."""

    scope, seconds, last_verb = "--namespace=test", 0, None

    def __init__(self, statuses, complete_after=86_400):
        self.pods = [{"metadata": {"name": "pod"}, "status": status} for status in statuses]
        self.complete_after = complete_after

    def kubectl(self, verb, *_, **__):
        self.last_verb = verb
        return "done"

    def get(self, kind, *_):
        if kind == "pods":
            return {"items": self.pods}
        return {
            "status": {"conditions": [{"type": "Complete"}] if self.seconds > self.complete_after else []}
        }

    def monotonic(self):
        return self.seconds

    def sleep(self, seconds):
        self.seconds += seconds


def in_state(**state):
    return {"containerStatuses": [{"name": "main", "image": "etl:1", "restartCount": 0, "state": state}]}


@pytest.mark.parametrize(
    ("statuses", "cause"),
    [
        ([{"conditions": [FULL]}], "Insufficient cpu"),
        ([], "kubectl get events --namespace=test"),
        ([in_state(waiting={"reason": "ImagePullBackOff"})], "etl:1: ImagePullBackOff"),
    ],
)
def test_a_job_that_cannot_start_is_given_up_with_its_cause(monkeypatch, statuses, cause):
    monkeypatch.setattr(jobs, "time", cluster := Kubernetes(statuses))

    with pytest.raises(ProgramFailed, match=cause):
        jobs.run_job(cluster, "backup", {})
    assert (cluster.seconds < 700, cluster.last_verb) == (True, "delete")


def test_a_job_that_runs_is_waited_for(monkeypatch):
    cluster = Kubernetes([in_state(running={}) | {"phase": "Succeeded"}], complete_after=3_600)
    monkeypatch.setattr(jobs, "time", cluster)

    assert jobs.run_job(cluster, "backup", {}) == "done"


def test_only_a_failure_that_is_new_is_quoted():
    def pod(name, restarts, **state):
        container = {"name": name, "restartCount": restarts, "state": state}
        metadata = {"name": name, "uid": name, "namespace": "test"}
        return {"metadata": metadata, "status": {"containerStatuses": [container]}}

    old = [pod("dead", 0, terminated={"exitCode": 1}), pod("recovered", 1, running={})]
    earlier = [*old, pod("looping", 3, waiting={}), pod("dying", 0, running={})]
    now = [*old, pod("looping", 4, waiting={}), pod("dying", 0, terminated={"exitCode": 137})]

    said = jobs.last_words(Kubernetes([]), [*now, pod("new", 1, waiting={})], earlier)

    assert [words.split()[0] for words in said] == ["looping", "dying", "new"]
