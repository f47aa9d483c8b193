"""Other containers, over the xarray path."""
