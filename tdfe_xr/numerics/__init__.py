"""Mathematics on plain arrays: nothing here knows about labels."""
