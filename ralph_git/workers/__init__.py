"""Running jobs and evolve's rollouts, on this machine or on a Dask cluster."""
