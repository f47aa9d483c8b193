"""Features x samples tables and per-sample count files, one format to a module."""
