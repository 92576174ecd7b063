"""Spectra that the user gives: their table, names, bands and units."""
