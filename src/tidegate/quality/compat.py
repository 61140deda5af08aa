"""Every use of a part of GX that is not its public API, and every patch to it.

tests/quality/test_compat.py fails when one of them moves. Timings are CPU seconds on one Arm core.
"""

import gc
import importlib
import os
import sys
import threading
import warnings
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any

import psycopg

from tidegate.quality.imports import Deferred, hidden, put_off

SHOWN_VALUES = 20
"""Of the unexpected ones, in a result."""

_unwanted = {"pyathena", "psycopg2", "pyspark"}
"""GX imports these if it finds them, and works without them."""
_IDLE_PACKAGES = ("", ".data_context", ".data_context.data_context")
"""Their `__init__` imports every data source, store and checkpoint, of which the gate uses none."""
_importing = threading.Lock()


def _copy_field(field: Any, memo: object = None) -> Any:
    """Only what a subclass changes. pydantic would copy all that an inherited field refers to."""
    own = copy(field)
    own.field_info, own.class_validators = copy(field.field_info), dict(field.class_validators)
    own.sub_fields = field.sub_fields and list(map(_copy_field, field.sub_fields))
    return own


def forgo_sql() -> None:
    """For a process that will never validate in SQL. SQLAlchemy is a third of what is left of the import."""
    _unwanted.add("sqlalchemy")


def import_gx() -> Any:
    """Only the part that judges and reports, in 0.5 s of the whole's 2.6. The rest comes when it is used."""
    with _importing:
        return _import_once()


@cache
def _import_once() -> Any:
    from pydantic.v1.fields import ModelField

    os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
    # GX takes it by `from scipy import stats`. The real import replaces this attribute.
    vars(importlib.import_module("scipy")).setdefault("stats", Deferred("scipy.stats"))
    deferred = [Deferred(name) for name in ("altair", "jsonschema")]
    for module in deferred:
        sys.modules.setdefault(module.__name__, module)
    ModelField.__deepcopy__ = _copy_field  # type: ignore[attr-defined]
    try:
        with hidden(_unwanted), put_off([f"great_expectations{name}" for name in _IDLE_PACKAGES]):
            gx = sys.modules["great_expectations"]
            vars(gx)["__version__"] = importlib.import_module(f"{gx.__name__}._version").get_versions()[
                "version"
            ]
            for name in ("core", "exceptions", "expectations.metrics", "expectations.core"):
                importlib.import_module(f"{gx.__name__}.{name}")
    finally:
        del ModelField.__deepcopy__  # type: ignore[attr-defined]
        for module in deferred:
            module.withdraw()
    gc.freeze()  # GX's modules would otherwise be walked by each collection
    return gx


def expectation_classes() -> dict[str, Any]:
    """By the names that a suite gives them."""
    import_gx()
    from great_expectations.expectations import registry

    names = registry.list_registered_expectation_implementations()
    return {name: registry.get_expectation_impl(name) for name in names}


def arguments_of(kind: Any) -> set[str]:
    """Less the bounds that a class declares and never reads, as that for the KL divergence does."""
    return set(kind.__fields__) - ({"min_value", "max_value"} - set(kind.success_keys))


class Tally:
    """GX's metrics for one expectation, added up over the parts of some rows, and its verdict on the sums."""

    def __init__(self) -> None:
        from great_expectations.execution_engine import PandasExecutionEngine

        self._engine = PandasExecutionEngine(caching=False)
        self._metrics: dict[str, Any] = {}

    def add(self, expectation: Any, data: Any) -> list[int]:
        """The indexes of all the rows of the frame that fail."""
        from great_expectations.validator.metrics_calculator import MetricsCalculator

        configuration = expectation.configuration
        configuration.process_suite_parameters({})
        self._expectation = configuration.to_domain_obj()
        self._engine.load_batch_data("rows", data)
        # The format COMPLETE for all the metrics would also copy each failing value.
        self._needed = [
            _with_format(one, one.metric_name, "COMPLETE") if _lists_indexes(one.metric_name) else one
            for one in self._dependencies()
        ]
        calculator = MetricsCalculator(self._engine, show_progress_bars=False)
        found, _ = calculator.compute_metrics(self._needed, self._options())
        # The engine and its frame refer to each other, and cycles are seldom collected.
        self._engine.load_batch_data("rows", data.head(0).copy())
        metrics = {one.metric_name: value for one, value in found.items()}
        counts = {name: metrics[name] + one for name, one in self._metrics.items() if name.endswith("count")}
        self._metrics = metrics | counts
        return next((one for name, one in metrics.items() if _lists_indexes(name)), [])

    def result(self, rows: int, first_failing: list[int]) -> Any:
        """Its samples of values are those of the last part."""
        metrics = self._metrics | {"table.row_count": rows}
        for one in self._needed:
            if _lists_indexes(one.metric_name):
                metrics[one.metric_name] = first_failing
            elif one.metric_name.endswith("_proportion"):
                counts = {part.id: metrics[part.metric_name] for part in one.metric_dependencies.values()}
                metrics[one.metric_name] = self._engine.resolve_metrics([one], counts)[one.id]
        by_id = {one.id: metrics[one.metric_name] for one in self._dependencies()}
        return self._expectation.metrics_validate(by_id, self._options(), self._engine)

    def _dependencies(self) -> Any:
        needed = self._expectation.get_validation_dependencies(self._engine, self._options())
        return needed.get_metric_configurations()

    def _options(self) -> dict[str, Any]:
        return {"result_format": "SUMMARY", "catch_exceptions": False}


def _lists_indexes(metric: str) -> bool:
    return metric.endswith(".unexpected_index_list")


def _with_format(like: Any, name: str, result_format: str) -> Any:
    from great_expectations.validator.metric_configuration import MetricConfiguration

    wanted = {"result_format": {"result_format": result_format, "partial_unexpected_count": 1}}
    return MetricConfiguration(name, like.metric_domain_kwargs, like.metric_value_kwargs | wanted)


def runs_in_sql(expectation: Any) -> bool:
    from great_expectations.expectations import registry

    # Those of types have a metric for pandas alone, and in SQL ask for the column's type.
    if not (metric := getattr(expectation, "map_metric", None)) or "_type" in metric:
        return True
    try:
        return bool(registry.get_sqlalchemy_metric_provider(f"{metric}.condition"))
    except import_gx().exceptions.MetricProviderError:
        return False


class _Borrowed:
    """A session in mid-transaction, as SQLAlchemy sees it. Only its owner may end the one or the other."""

    def __init__(self, session: psycopg.Connection[Any]) -> None:
        self._session = session

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def cursor(self) -> psycopg.ClientCursor[Any]:
        """It writes the parameters into the statement, where 0.3 is exact and a text suits any type."""
        return psycopg.ClientCursor(self._session)

    def close(self, *_: object) -> None:
        pass

    commit = rollback = add_notice_handler = close


class SqlEngine:
    """GX's SQL engine on one view, in a session of ours. Its data sources would each open their own."""

    def __init__(self, session: psycopg.Connection[Any], view: str) -> None:
        import sqlalchemy as sa
        from great_expectations.core.batch import Batch
        from great_expectations.execution_engine import SqlAlchemyExecutionEngine
        from great_expectations.execution_engine.sqlalchemy_batch_data import SqlAlchemyBatchData
        from great_expectations.validator.validator import Validator

        self._session, self._errors, self._statements = session, list[BaseException](), list[Any]()
        self._sql = sa.create_engine(
            "postgresql+psycopg://",
            creator=lambda: _Borrowed(session),
            poolclass=sa.NullPool,
            use_native_hstore=False,
        )
        self._sql.dialect.bind_typing = sa.BindTyping.NONE
        sa.event.listen(self._sql, "handle_error", lambda seen: self._errors.append(seen.original_exception))
        sa.event.listen(self._sql, "before_execute", lambda _, query, *__: self._statements.append(query))
        self._engine = SqlAlchemyExecutionEngine(engine=self._sql, create_temp_table=False)
        data = SqlAlchemyBatchData(self._engine, table_name=view, create_temp_table=False)
        self._validator = Validator(self._engine, batches=[Batch(data=data)])
        self._validator.metrics_calculator.show_progress_bars = False

    def validate(self, expectation: Any) -> Any:
        """Postgres's first error is raised, which GX would put into the result as text."""
        try:
            options = {"result_format": "BASIC", "catch_exceptions": True}
            return self._validator.graph_validate([expectation.configuration], options)[0]
        finally:
            if self._errors:
                raise self._errors[0]

    def failing_query(self, expectation: Any) -> str:
        """GX's own query for the failing rows, without its limit. It would give at most 200 of them."""
        needed = expectation.get_validation_dependencies(self._engine)
        count = needed.get_metric_configuration(f"{expectation.map_metric}.unexpected_count")
        self._validator.get_metric(_with_format(count, f"{expectation.map_metric}.unexpected_rows", "BASIC"))
        query = (
            self._statements[-1].limit(None).compile(self._sql, compile_kwargs={"render_postcompile": True})
        )
        return psycopg.ClientCursor(self._session).mogrify(str(query), query.params)


def result_from(stored: dict[str, Any]) -> Any:
    """The way back from a result's `to_json_dict`."""
    import_gx()
    from great_expectations.core.expectation_validation_result import expectationValidationResultSchema

    with warnings.catch_warnings(action="ignore"):
        return expectationValidationResultSchema.load(stored)


def render_page(results: Any, template: Path, **more: Any) -> str:
    """Data Docs for a suite's results, in a frame of our own."""
    import_gx()
    from great_expectations.render.renderer import ValidationResultsPageRenderer

    return str(_view(template).render(ValidationResultsPageRenderer().render(results), **more))


@cache
def _view(template: Path) -> Any:
    """It keeps the templates that it has compiled, for a command that validates many files."""
    from great_expectations.render.view import DefaultJinjaPageView

    class View(DefaultJinjaPageView):  # type: ignore[misc]
        _template = template.name

    return View(custom_views_directory=str(template.parent))
