"""The steps of each public call, from a cube to a result."""
