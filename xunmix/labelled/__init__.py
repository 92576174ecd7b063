"""xarray in, xarray out: dimensions, valid data, the result schema, the steps of each job."""
