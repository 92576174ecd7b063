"""The endmembers' posterior: Markov chains, and the error of the model itself."""
