"""Fails when a release of Airflow, or of its Kubernetes provider, moves something private that we use."""

import ast
import inspect
import pkgutil
from pathlib import Path

import pytest

import tidegate
from tidegate.orchestration import compat

SOURCE = Path(tidegate.__file__).parent
PROVIDER = "airflow.providers.cncf.kubernetes"
OPERATOR = f"{PROVIDER}.operators.pod:KubernetesPodOperator"
MANAGER = f"{PROVIDER}.utils.pod_manager:PodManager"
ADVICE = "Fix orchestration/compat.py (or status/page/access.py) before raising the version's upper bound."

PARAMETERS = {
    "airflow.sdk._shared.secrets_masker:redact": "value",
    "airflow.models:DagRun.find": "dag_id run_id session",
    "airflow.models:DagRun.get_task_instance": "task_id map_index session",
    "airflow.models:TaskInstance.xcom_pull": "task_ids key map_indexes session",
    "airflow.models:DagModel.get_dag_id_to_team_name_mapping": "dag_ids",
    "airflow.models.pool:Pool.create_or_update_pool": "name slots description include_deferred session",
    "airflow.models.pool:Pool.get_pools": "session",
    "airflow.sdk.execution_time.task_runner:RuntimeTaskInstance.get_dr_count": "dag_id states",
    "airflow.providers.openlineage.plugins.adapter:OpenLineageAdapter.fail_task": "error",
    "airflow.models.pool:Pool.delete_pool": "name",
    "airflow.dag_processing.bundles.manager:DagBundlesManager.get_bundle": "name",
    "airflow.dag_processing.dagbag:sync_bag_to_db": "dagbag bundle_name bundle_version session",
    "airflow.serialization.serialized_objects:LazyDeserializedDAG.from_dag": "dag",
    "airflow.utils.session:create_session": "scoped",
    "airflow.dag_processing.dagbag:BundleDagBag": "bundle_path",
    "airflow.api_fastapi.auth.managers.base_auth_manager:BaseAuthManager.filter_authorized_dag_ids": (
        "dag_ids user team_name"
    ),
    f"{OPERATOR}.build_pod_request_obj": "",
    f"{OPERATOR}.get_or_create_pod": "pod_request_obj context",
    f"{OPERATOR}.cleanup": "pod remote_pod",
    f"{PROVIDER}.kubernetes_helper_functions:PodLaunchFailedException.__init__": "",
    f"{PROVIDER}.utils.pod_manager:PodLaunchTimeoutException.__init__": "",
    MANAGER: "kube_client callbacks",
    f"{MANAGER}.await_pod_start": "pod",
    f"{MANAGER}.await_pod_completion": "pod",
    f"{MANAGER}.container_is_running": "pod container_name",
    f"{MANAGER}.container_is_terminated": "pod container_name",
    f"{MANAGER}.read_pod": "pod",
}
# An override that upstream no longer calls would fail in silence.
USES = [
    (OPERATOR, "self.cleanup("),
    (OPERATOR, "await self.pod_manager.await_pod_start("),
    (OPERATOR, "self.remote_pod = self.pod_manager.await_pod_completion("),
    (OPERATOR, "self.pod = self.get_or_create_pod("),
    (OPERATOR, "return PodManager(kube_client=self.client, callbacks=self.callbacks)"),
    (f"{MANAGER}.fetch_container_logs", "self.container_is_running("),
    ("airflow.api_fastapi.core_api.routes.public.dag_run", "triggering_user_name=user.get_display_name()"),
    ("airflow.sdk.execution_time.task_runner", "\nSUPERVISOR_COMMS: "),
]
PUBLIC = {
    "airflow",
    "airflow.configuration",
    "airflow.listeners",
    "airflow.plugins_manager",
    # FAB's guide to single sign-on has these two classes extended.
    "airflow.providers.fab.auth_manager.fab_auth_manager",
    "airflow.providers.fab.auth_manager.security_manager.override",
    "airflow.providers.openlineage.extractors",
    "airflow.sdk",
    "airflow.sdk.configuration",
    "airflow.sdk.exceptions",
    "airflow.triggers.base",
    f"{PROVIDER}.secret",
}


def find(name):
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        pytest.fail(f"{name} is gone. {ADVICE}")


@pytest.mark.parametrize("name", PARAMETERS)
def test_what_we_call_or_override_still_takes_these_parameters(name):
    lacking = set(PARAMETERS[name].split()) - inspect.signature(find(name)).parameters.keys()

    assert not lacking, f"{name} no longer takes {lacking}. {ADVICE}"


@pytest.mark.parametrize(("name", "text"), USES)
def test_upstream_still_goes_through_what_we_override(name, text):
    is_there = text in inspect.getsource(find(name))

    assert is_there, f"{name} no longer has {text!r}. {ADVICE}"


def test_airflows_database_still_has_what_we_read():
    table = find("airflow.models:DagRun").__table__

    assert table.name == "dag_run", ADVICE
    assert {"dag_id", "state", "start_date", "run_after"} <= set(table.columns.keys()), ADVICE
    assert find("airflow.models.pool:Pool.DEFAULT_POOL_NAME") == compat.DEFAULT_POOL, ADVICE


def test_no_other_module_imports_what_is_private():
    def is_private(node):
        modules = [node.module] if isinstance(node, ast.ImportFrom) else [one.name for one in node.names]
        return any(
            one.partition(".")[0] == "airflow" and one not in PUBLIC and ".operators." not in one
            for one in modules
        )

    found = {
        str(file.relative_to(SOURCE))
        for file in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom) and is_private(node)
    }

    # The page may not import the DAGs' package, so it has a module of its own for the API server's.
    assert found == {"orchestration/compat.py", "status/page/access.py"}
