"""The lake, and all SQL on the warehouse's `tidegate` schema."""
