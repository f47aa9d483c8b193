"""Passes over row blocks, Gram matrices and HOSVD. It knows no statistics."""
