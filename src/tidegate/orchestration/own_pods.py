"""A pod with a team's own image, hardened as a pipeline's pods are."""

import os
from collections.abc import Sequence
from typing import Any

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from tidegate.errors import BadConfig
from tidegate.orchestration.pods import NOT_FOR_TASKS, connection_secret


class OwnPodOperator(KubernetesPodOperator):
    def __init__(self, *, image: str, connections: Sequence[str] = (), **kwargs: Any) -> None:
        if refused := NOT_FOR_TASKS.intersection(connections):
            raise BadConfig(f"The connection '{min(refused)}' is the platform's own, and is given to no pod.")
        defaults: dict[str, Any] = {
            "pod_template_file": os.environ.get("TIDEGATE_POD_TEMPLATE"),
            "name": kwargs.get("task_id"),
            # The end of a failed pod's output then reaches the alert, and its manifest does not.
            "termination_message_policy": "FallbackToLogsOnError",
            "log_pod_spec_on_failure": False,
            "schedule_timeout_seconds": 600,
        }
        super().__init__(image=image, **(defaults | kwargs))
        self.secrets = [*self.secrets, *(connection_secret(each, each) for each in connections)]
        if self.execution_timeout and self.active_deadline_seconds is None:
            # Ends a pod whose task died for good, and so cannot time out.
            self.active_deadline_seconds = int(self.execution_timeout.total_seconds()) + 60

    def execute(self, context: Context) -> Any:
        # Left to itself, the operator would use whichever cluster ~/.kube/config names.
        if not self.pod_template_file:
            raise AirflowFailException("This task is a pod, and this Airflow has no cluster to run it in.")
        return super().execute(context)
