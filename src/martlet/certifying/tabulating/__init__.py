"""Tables that are swept as a whole: for additive noise, for a horizon, and for the cost."""
