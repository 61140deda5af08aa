"""cut → an extract for each slice but the last → extract, which reads the last and joins them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, BaseOperator, Context, chain, task_group
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from tidegate.errors import Temporary, TidegateError
from tidegate.orchestration.replays import check_replay, replayed_batch
from tidegate.orchestration.stages import CUT, SUMMARY_KEY, new_batch
from tidegate.orchestration.windows import asked_options
from tidegate.spec.project import read_definition


class CutWindow(BaseOperator):
    """Reads the watermark and nothing of the source, so it needs no pod. It returns the slices' numbers."""

    def __init__(self, *, project: Path, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.project = project

    def execute(self, context: Context) -> list[int]:
        from tidegate.extract.slices import cuts_of
        from tidegate.orchestration.connections import open_batch

        summary = {"batch": (batch := replayed_batch(context) or new_batch(context)), "status": "extracted"}
        try:
            check_replay(context)
            if replayed_batch(context):
                return []
            definition = read_definition(self.project, self.dag_id)
            options = asked_options(definition.pipeline(), context)
            return list(range(cuts_of(open_batch(self.dag_id, batch), definition, options).side_by_side))
        except TidegateError as error:
            summary |= {"status": "failed", "error": str(error)}
            raise (AirflowException if isinstance(error, Temporary) else AirflowFailException)(
                error
            ) from None
        finally:
            context["ti"].xcom_push(SUMMARY_KEY, summary)


def add_slices(dag: DAG, project: Path, extract: Callable[..., BaseOperator], at_once: int) -> None:
    """`extract` makes an extract task, with the options that it is given."""

    @task_group(group_id="slice")
    def one_slice(number: Any) -> None:
        extract(max_active_tis_per_dagrun=at_once)

    with dag:
        cut = CutWindow(task_id=CUT, project=project)
        chain(cut, one_slice.expand(number=cut.output), dag.get_task("extract"))
