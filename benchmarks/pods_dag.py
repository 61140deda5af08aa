"""An Airflow DAG in which our operator and the stock one take turns at the same container."""

import os

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG, TaskGroup, chain

from tidegate.config.project import to_pipeline
from tidegate.orchestration.pods import StagePodOperator

SUMMARY = '{"batch": null, "status": "transformed"}'
SCRIPT = f"echo start; sleep {os.environ['PODS_WORK_SECONDS']}; echo '{SUMMARY}' | tee /dev/termination-log"
COMMAND = ["sh", "-c", SCRIPT, "sh"]
TEMPLATE = os.environ["TIDEGATE_POD_TEMPLATE"]
FILE = {"source": {"connection": "unused"}, "table": {"name": "unused.unused", "columns": {"id": "bigint"}}}


class WithoutSecrets(StagePodOperator):
    """The benchmark's namespace has none."""

    @property
    def connection_ids(self) -> list[str]:
        return []


with DAG("pods") as dag:
    turns = []
    for number in range(int(os.environ["PODS_TURNS"])):
        stock = KubernetesPodOperator(task_id=f"stock{number}", pod_template_file=TEMPLATE, cmds=COMMAND)
        with TaskGroup(f"ours{number}"):
            ours = WithoutSecrets(
                task_id="transform",
                pod_template_file=TEMPLATE,
                pipeline=to_pipeline("pods", FILE, __file__),
                batch_of=lambda _: "b1",
            )
        ours.cmds = COMMAND
        # Neither always follows the other, whose pod is then still being torn down.
        turns += [stock, ours] if number % 2 else [ours, stock]
    chain(*turns)
