"""The check of each pixel's fit: how often a true mix would leave as large a misfit."""
