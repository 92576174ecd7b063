"""Steps before unmixing: masks, radiometry, background removal and orthorectification."""
