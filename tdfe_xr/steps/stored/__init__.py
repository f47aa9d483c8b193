"""What a result holds between steps, and the checks that it is still whole."""
