"""An API's pages: their JSON, read exactly, and how they are kept in the lake."""
