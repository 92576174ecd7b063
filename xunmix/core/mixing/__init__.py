"""The model: how abundances and endmembers give a pixel, and the priors on them."""
