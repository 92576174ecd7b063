"""Point estimates of the endmembers, and of their number."""
