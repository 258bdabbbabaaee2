"""What users describe (systems, regions, goals, policies) and how it becomes graphs."""
