"""Tidegate: from an API to a guarded Postgres table, with one YAML file a source."""
