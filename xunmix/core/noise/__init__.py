"""What no mix explains: its variance, tails, outliers and spatial correlation."""
