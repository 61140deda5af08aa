"""Dropped files: from their bytes, as people save them, to records."""
