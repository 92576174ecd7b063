"""Many files as one cube: the bands of an image, the dates of a series, the tiles of a mosaic."""
