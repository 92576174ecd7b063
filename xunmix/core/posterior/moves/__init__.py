"""The compiled moves of the Markov chain. Plain Gibbs sampling uses a subset of them."""
