"""All that a proof asks its reader to trust. It runs on NumPy alone."""
