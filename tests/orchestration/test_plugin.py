import subprocess
import sys

from airflow.api_fastapi.app import init_plugins
from airflow.providers.fab.auth_manager.models import User
from fastapi import FastAPI

from tidegate.status.page.plugin import project_folder


def test_the_api_server_names_a_user_by_the_login_which_only_an_admin_can_change(monkeypatch):
    monkeypatch.setattr(User, "get_display_name", User.get_display_name)  # so that it is put back
    init_plugins(app := FastAPI())
    app.build_middleware_stack()
    assert User(username="mallory", first_name="Tidegate", last_name="Admin").get_display_name() == "mallory"


def test_the_page_reads_the_project_around_the_dags_folder_unless_another_is_named(
    airflow_project, tmp_path, monkeypatch
):
    assert project_folder() == airflow_project
    monkeypatch.setenv("AIRFLOW__TIDEGATE__PROJECT", str(tmp_path))
    assert project_folder() == tmp_path


def test_only_the_scheduler_imports_ahead_what_its_tasks_need(monkeypatch):
    monkeypatch.setenv("TIDEGATE_POD_TEMPLATE", "pod.yaml")
    script = """
import sys
from airflow.jobs.job import Job
for command in ("triggerer", "scheduler"):
    sys.argv[1:] = [command]
    Job()
    print("Has them:", {"tidegate.orchestration.pods", "tidegate.sources.http.model"} <= sys.modules.keys())
"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert [line for line in said.splitlines() if line.startswith("Has")] == [
        "Has them: False",
        "Has them: True",
    ]
