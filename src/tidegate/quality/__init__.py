"""The third stage: Great Expectations gives its verdict on the typed rows."""
