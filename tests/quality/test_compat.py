"""A failure here means that GX has moved something that quality/compat.py relies on. Follow it there."""

import re
import subprocess
import sys
from pathlib import Path

import pandas as pd

import tidegate
from tidegate.config.suite import VOCABULARY
from tidegate.quality import compat
from tidegate.quality.report import render_report
from tidegate.quality.vocabulary import vocabulary


def unique_result(*values):
    kind, tally = compat.expectation_classes()["expect_column_values_to_be_unique"], compat.Tally()
    failing = tally.add(kind(column="a"), pd.DataFrame({"a": values}))
    return tally.result(len(values), failing[: compat.SHOWN_VALUES]), failing


def test_gx_judges_and_reports_without_its_heavy_parts_and_is_whole_once_they_are_asked_for():
    code = """if True:
        import sys
        from tests.quality.test_compat import compat, render_report, unique_result
        compat.forgo_sql()
        render_report("items", "b1", [unique_result(1, 1)[0]], passed=False)
        assert compat.runs_in_sql(compat.expectation_classes()["expect_column_values_to_be_null"](column="a"))
        print(*sys.modules)
        import sqlalchemy, great_expectations as gx
        gx.get_context(mode="ephemeral").data_sources.add_pandas("theirs")
    """
    root = Path(__file__).parents[2]
    imported = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=root)
    assert "great_expectations.expectations" in imported
    heavy = r" (scipy\.stats|altair|jsonschema|sqlalchemy|great_expectations\.(datasource|checkpoint))\.\w+"
    assert not re.findall(heavy, imported), "GX imports them in a new way: see import_gx"


def test_a_tally_gives_what_gx_gives_by_its_public_way_and_draws_no_progress_bar(capfd):
    values = [*range(30), None, *range(5, 40)]
    result, failing = unique_result(*values)
    assert capfd.readouterr().err == ""
    gx = compat.import_gx()
    source = gx.get_context(mode="ephemeral").data_sources.add_pandas("source")
    batches = source.add_dataframe_asset("rows").add_batch_definition_whole_dataframe("all")
    batch = batches.get_batch({"dataframe": pd.DataFrame({"a": values})})
    asked = gx.expectations.ExpectColumnValuesToBeUnique(column="a")
    assert result.result == batch.validate(asked, result_format="SUMMARY").result
    assert failing == batch.validate(asked, result_format="COMPLETE").result["unexpected_index_list"]


def test_an_expectations_arguments_are_those_that_gx_reads():
    classes = compat.expectation_classes()
    assert {"column", "min_value", "mostly"} <= compat.arguments_of(
        classes["expect_column_values_to_be_between"]
    )
    assert "max_value" not in compat.arguments_of(classes["expect_column_kl_divergence_to_be_less_than"])


def test_data_docs_are_drawn_in_our_frame():
    page = render_report("items", "b1", [unique_result(1)[0]], passed=True).decode()
    assert "<title>Quality report</title>" in page, "the view no longer takes `_template`: see render_page"
    assert "values must be unique" in page, "GX's sections have moved: see templates/report.j2"


def test_no_other_module_reaches_into_gx():
    private = re.compile(r"(?:from|import) great_expectations\.(?!core import)")
    files = Path(tidegate.__file__).parent.rglob("*.py")
    assert [file.name for file in files if private.search(file.read_text())] == ["compat.py"]


def test_the_names_that_a_suite_may_use_are_those_of_this_version_of_gx():
    assert VOCABULARY.read_text() == vocabulary(), "Run `python -m tidegate.quality.vocabulary`."
