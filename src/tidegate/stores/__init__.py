"""The lake, the warehouse and the connections that reach them."""
