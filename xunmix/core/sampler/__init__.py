"""One Markov chain for both models. Plain Gibbs is a subset of its moves."""
