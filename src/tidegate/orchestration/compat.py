"""Each use of what Airflow and its Kubernetes provider do not promise to keep.

tests/orchestration/test_compat.py fails when one of them moves. Each is imported where it is used, since
every DAG file imports this module.
"""

import asyncio
from collections.abc import Container
from contextlib import suppress
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from airflow.sdk import DAG, Context
from airflow.sdk.exceptions import AirflowException

from tidegate.orchestration.pod_watch import has_succeeded, once_in

if TYPE_CHECKING:
    from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator as _PodOperator
    from airflow.providers.cncf.kubernetes.utils.pod_manager import PodManager
    from kubernetes.client import CoreV1Api, V1Pod
else:
    _PodOperator = object

DAGS_BUNDLE = "dags-folder"
DEFAULT_POOL = "default_pool"
OPEN_RUNS = "SELECT dag_id, run_id, run_after, conf FROM dag_run WHERE state IN ('queued', 'running')"
# A run's tasks, XComs and deadlines go with it. The scheduler goes on from the newest run that it made.
REMOVE_RUNS = """
    DELETE FROM dag_run WHERE state IN ('success', 'failed') AND id IN (
        SELECT id FROM (
            SELECT id, state, run_type, coalesce(end_date, start_date, run_after) AS ended, rank() OVER (
                PARTITION BY dag_id, run_type ORDER BY coalesce(logical_date, run_after) DESC
            ) AS place FROM dag_run
        ) AS runs
        WHERE state IN ('success', 'failed') AND ended < %(before)s AND (place > 1 OR run_type = 'manual')
        LIMIT %(most)s
    )
"""
REMOVE_VERSIONS = """
    DELETE FROM dag_version AS old WHERE created_at < %(before)s
    AND EXISTS (SELECT FROM dag_version WHERE dag_id = old.dag_id AND version_number > old.version_number)
    AND NOT EXISTS (SELECT FROM task_instance WHERE dag_version_id = old.id)
    AND NOT EXISTS (SELECT FROM dag_run WHERE created_dag_version_id = old.id)
"""
_QUICK_START_SECONDS = 10
_EXIT_SECONDS = 3


def redact(text: str) -> str:
    """Hide each secret that Airflow knows of. It does that by itself only in logs."""
    from airflow.sdk._shared import secrets_masker

    return str(secrets_masker.redact(text))


def xcom_in_callback(context: Context, task_id: str, key: str, map_index: int) -> Any:
    """`dag.test()` runs a DAG's callbacks with no supervisor to ask, but beside Airflow's database."""
    from airflow.sdk.execution_time import task_runner

    if hasattr(task_runner, "SUPERVISOR_COMMS"):
        return context["ti"].xcom_pull(task_ids=task_id, key=key, map_indexes=map_index)
    from airflow.models import DagRun
    from airflow.utils.session import create_session

    with create_session(scoped=False) as session:
        (run,) = DagRun.find(dag_id=context["dag"].dag_id, run_id=context["run_id"], session=session)
        instance = run.get_task_instance(task_id, map_index=map_index, session=session)
        return instance and instance.xcom_pull(
            task_ids=task_id, key=key, map_indexes=map_index, session=session
        )


def parse_dags(folder: Path) -> list[DAG]:
    from airflow.dag_processing.dagbag import BundleDagBag

    return cast("list[DAG]", list(BundleDagBag(dag_folder=folder, bundle_path=folder).dags.values()))


def import_errors(folder: Path) -> dict[str, str]:
    """By file, what keeps Airflow from reading or storing its DAGs."""
    from airflow.dag_processing.dagbag import BundleDagBag
    from airflow.serialization.serialized_objects import LazyDeserializedDAG

    bag = BundleDagBag(dag_folder=folder, bundle_path=folder)
    errors = dict(bag.import_errors)
    for dag in bag.dags.values():
        try:
            LazyDeserializedDAG.from_dag(cast("DAG", dag))
        except Exception as error:  # noqa: BLE001 - the dag-processor reports any as the file's
            errors[str(dag.relative_fileloc)] = str(error)
    return errors


def store_dags() -> dict[str, str]:
    """Do now what the dag-processor would within minutes. Return by file what Airflow refused."""
    from airflow.dag_processing.bundles.manager import DagBundlesManager
    from airflow.dag_processing.dagbag import BundleDagBag, sync_bag_to_db
    from airflow.models import DagModel
    from airflow.models.errors import ParseImportError
    from airflow.utils.session import create_session

    manager = DagBundlesManager()  # type: ignore[no-untyped-call]
    manager.sync_bundles_to_db()
    bundle = manager.get_bundle(DAGS_BUNDLE)
    bag = BundleDagBag(dag_folder=bundle.path, bundle_path=bundle.path, bundle_name=bundle.name)
    with create_session() as session:
        errors = session.query(ParseImportError).filter_by(bundle_name=bundle.name)
        errors.delete()
        sync_bag_to_db(bag, bundle.name, None, session=session)
        for dag in session.query(DagModel).filter_by(bundle_name=bundle.name):
            if dag.dag_id not in bag.dags:
                dag.is_stale = True
        session.flush()
        return {str(one.filename): str(one.stacktrace) for one in errors}


def remove_pools(description: str, but: Container[str]) -> None:
    from airflow.models.pool import Pool

    for pool in Pool.get_pools():
        if pool.description == description and pool.pool not in but:
            Pool.delete_pool(str(pool.pool))


def set_pool(name: str, slots: int, description: str, dag_run: Any = None) -> None:
    """With the run that a listener was given, it joins the scheduler's transaction, which must not end."""
    from airflow.models.pool import Pool
    from sqlalchemy.orm import object_session

    if dag_run is None or not (session := object_session(dag_run)):
        Pool.create_or_update_pool(name, slots, description, include_deferred=True)
        return
    # Another scheduler may be making the same pool.
    with session.begin_nested():
        Pool.create_or_update_pool(name, slots, description, include_deferred=True, session=session)


def pool_slots(dag_run: Any) -> dict[str, int]:
    """By pool, for a listener in the scheduler."""
    from airflow.models.pool import Pool
    from sqlalchemy.orm import object_session

    pools = Pool.get_pools(session=cast("Any", object_session(dag_run)))
    return {str(one.pool): one.slots for one in pools}


def has_queued_run(dag_id: str) -> bool:
    """For a task or a trigger."""
    from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

    return RuntimeTaskInstance.get_dr_count(dag_id, states=["queued"]) > 0


def is_lineage_on() -> bool:
    try:
        from airflow.providers.openlineage import conf
    except ImportError:  # an Airflow of one's own need not have the provider
        return False
    return not conf.is_disabled()


def withhold_values_from_lineage() -> None:
    """The provider has no setting that keeps these from a receiver, whatever the transport.

    A run's conf holds the keys of an erasure, a note may repeat them, a deadline has the alerts' recipients,
    and an error may quote a row.
    """
    from airflow.providers.openlineage.plugins.adapter import OpenLineageAdapter
    from airflow.providers.openlineage.utils.utils import (
        DagRunInfo,
        TaskInfo,
        TaskInfoComplete,
        TaskInstanceInfo,
    )

    withheld = ("conf", "note", "deadlines")
    for info in (DagRunInfo, TaskInstanceInfo):
        info.includes = [name for name in info.includes if name not in withheld]
        info.casts = {name: one for name, one in info.casts.items() if name not in withheld}
    # With `include_full_task_info`, a task would show its pod, whose arguments have the keys too.
    TaskInfoComplete.includes, TaskInfoComplete.excludes = TaskInfo.includes, []
    fail_task = OpenLineageAdapter.fail_task

    @wraps(fail_task)
    def with_no_cause(*args: Any, **kwargs: Any) -> Any:
        kwargs["error"] = "The task failed. Its log in Airflow says why."
        return fail_task(*args, **kwargs)

    OpenLineageAdapter.fail_task = with_no_cause  # type: ignore[method-assign]


def pod_client(template: str) -> tuple["CoreV1Api", str]:
    """The cluster and the namespace, found just as a task with this template finds them."""
    from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator

    operator = KubernetesPodOperator(task_id="pods", pod_template_file=template)
    return operator.client, operator.build_pod_request_obj().metadata.namespace


class OwnedPod(_PodOperator):
    """A mixin for KubernetesPodOperator. AWS's policy agent applies network rules only to pods with an owner.

    The owner is a ConfigMap that the template names. A scheduler would take its loads along at an upgrade.
    """

    def get_or_create_pod(self, pod_request_obj: "V1Pod", context: Context) -> "V1Pod":
        from kubernetes.client import V1OwnerReference

        metadata = pod_request_obj.metadata
        if name := (metadata.annotations or {}).get("tidegate/owner"):
            uid = self.client.read_namespaced_config_map(name, metadata.namespace).metadata.uid
            owner = V1OwnerReference(api_version="v1", kind="ConfigMap", name=name, uid=uid)
            metadata.owner_references = [*(metadata.owner_references or []), owner]
        return super().get_or_create_pod(pod_request_obj, context)


class PodRunner(OwnedPod):
    """A mixin for KubernetesPodOperator that leaves it to the caller to say why a pod failed."""

    def run_pod(self, context: Context) -> "V1Pod":
        """The pod as it was last seen, also if it never started."""
        from airflow.providers.cncf.kubernetes.kubernetes_helper_functions import PodLaunchFailedException
        from airflow.providers.cncf.kubernetes.utils.pod_manager import PodLaunchTimeoutException

        try:
            super().execute(context)
        except (PodLaunchFailedException, PodLaunchTimeoutException):
            self.log.warning("The pod did not start.")
        return self.remote_pod

    @property
    def has_created_pod(self) -> bool:
        return self.pod is not None

    def cleanup(self, pod: "V1Pod | None", remote_pod: "V1Pod | None", *args: Any, **kwargs: Any) -> None:
        from kubernetes.client import ApiException

        if pod is not None and self.has_created_pod:
            # If the wait was cut short, `remote_pod` is as it was when created, with no word of why.
            with suppress(ApiException):
                self.remote_pod = remote_pod = self.pod_manager.read_pod(pod)
        # Its "Pod returned a failure" would replace a timeout, and the caller tells the cause better.
        with suppress(AirflowException):
            super().cleanup(pod, remote_pod, *args, **kwargs)

    @cached_property
    def pod_manager(self) -> "PodManager":
        """It hears from Kubernetes that a command has started or ended, where the stock one keeps asking."""
        from airflow.providers.cncf.kubernetes.utils.pod_manager import PodManager

        class PromptPodManager(PodManager):
            succeeded: "V1Pod | None" = None

            async def await_pod_start(self, pod: "V1Pod", *args: Any, **kwargs: Any) -> None:
                """Only the stock wait gives up, and logs the events that say why a start is slow."""
                if not self.reaches(pod, ("running", "terminated"), _QUICK_START_SECONDS):
                    await asyncio.sleep(0)  # the events' turn, since it may give up at once
                    await super().await_pod_start(pod, *args, **kwargs)

            def container_is_running(self, pod: "V1Pod", container_name: str) -> bool:
                """Asked when the log has ended, which is a moment before the kubelet reports the exit."""
                has_ended = self.succeeded or self.reaches(pod, ("terminated",), _EXIT_SECONDS)
                return not has_ended and super().container_is_running(pod, container_name)

            def await_pod_completion(self, pod: "V1Pod", *args: Any, **kwargs: Any) -> "V1Pod":
                """The pod's phase follows its container's only when its network is gone, and adds nothing."""
                if self.container_is_terminated(pod, "base"):
                    return self.read_pod(pod)
                return super().await_pod_completion(pod, *args, **kwargs)

            def read_pod(self, pod: "V1Pod") -> "V1Pod":
                """The operator asks five more times. Only of a failure can Kubernetes have more to say."""
                return self.succeeded or super().read_pod(pod)

            def reaches(self, pod: "V1Pod", states: tuple[str, ...], seconds: int) -> bool:
                now = once_in(states, client, pod, seconds)
                if now and has_succeeded(now):
                    now.status.phase, self.succeeded = "Succeeded", now
                return now is not None

        return PromptPodManager(kube_client=(client := self.client), callbacks=self.callbacks)
