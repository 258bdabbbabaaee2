"""Ways to find a certificate. None of this is trusted: the kernel has the last word."""
