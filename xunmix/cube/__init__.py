"""What an xarray cube is: its dimensions, bands, place and valid values."""
