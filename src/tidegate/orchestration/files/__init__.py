"""The DAG of a pipeline that reads dropped files."""
