"""The state of every pipeline, read once for the Pipelines page and for `tidegate status`."""
