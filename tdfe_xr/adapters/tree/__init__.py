"""The steps on a tree of layers."""
