"""The first stage: from the API to raw pages in the lake."""
