"""The spatial prior: an edge-preserving Markov random field on the abundances."""
