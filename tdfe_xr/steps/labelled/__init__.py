"""Labelled data: matrices, their annotations and their ids."""
