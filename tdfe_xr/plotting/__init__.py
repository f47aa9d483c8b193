"""Plots, one module for each family."""
