"""The second stage: from raw pages to typed rows and rejects."""
