"""The steps of an analysis, as plain functions on labelled objects."""
