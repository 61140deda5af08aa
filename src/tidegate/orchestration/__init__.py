"""Airflow's side of Tidegate: one DAG for each pipeline, whose tasks run the stage commands."""
