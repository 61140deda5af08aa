"""Drafts a pipeline from a sample of its source, and tries one on a sample. Neither needs a store."""
