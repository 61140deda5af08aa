"""Sees a pod's command end as soon as Kubernetes does. The provider's own waits add seconds to each task."""

import time
from typing import Any

from airflow.providers.cncf.kubernetes.utils.pod_manager import PodManager
from kubernetes.client import V1Pod

POLL_SECONDS = 0.2
_POLLS_FOR_THE_EXIT = 15


class PromptPodManager(PodManager):
    def container_is_running(self, pod: V1Pod, container_name: str) -> bool:
        """Asked when the log has ended, which is a moment before the kubelet reports the exit."""
        for _ in range(_POLLS_FOR_THE_EXIT):
            if not super().container_is_running(pod, container_name):
                return False
            time.sleep(POLL_SECONDS)
        return True

    def await_pod_completion(self, pod: V1Pod, *args: Any, **kwargs: Any) -> V1Pod:
        """The pod's phase follows its container's only when its network is gone, and tells nothing more."""
        if self.container_is_terminated(pod, "base"):
            return self.read_pod(pod)
        return super().await_pod_completion(pod, *args, **kwargs)
