"""A task deletes its own pod. One whose process was killed on its last try leaves it behind."""

from datetime import datetime

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.utils.pod_manager import PodPhase

from tidegate.orchestration.pods import COMMAND


def remove_left_pods(template: str, before: datetime) -> int:
    """The namespace may hold other people's pods, so only those of a stage are removed."""
    # It finds the cluster and the namespace just as a stage's task does.
    operator = KubernetesPodOperator(task_id="pods", pod_template_file=template)
    namespace = operator.build_pod_request_obj().metadata.namespace
    pods = operator.client.list_namespaced_pod(namespace, label_selector="kubernetes_pod_operator=True")
    left = [
        pod
        for pod in pods.items
        if pod.spec.containers[0].command == COMMAND
        and pod.status.phase in PodPhase.terminal_states
        and pod.metadata.creation_timestamp < before
    ]
    for pod in left:
        operator.pod_manager.delete_pod(pod)
    return len(left)
