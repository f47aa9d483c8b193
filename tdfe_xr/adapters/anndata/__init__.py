"""The steps on an AnnData, with results in its slots."""
