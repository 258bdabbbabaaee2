"""What users ask for: solve, simulate and check."""
