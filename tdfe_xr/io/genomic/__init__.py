"""Formats of genomic files, one to a module."""
