"""Readers and writers. `delimited` parses all text, and `registry` lists every format."""
