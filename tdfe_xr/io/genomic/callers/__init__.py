"""The formats of methylation calls, one to a module."""
