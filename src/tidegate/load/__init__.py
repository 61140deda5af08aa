"""The last stage: rows, watermark and audit row reach Postgres in one transaction."""
