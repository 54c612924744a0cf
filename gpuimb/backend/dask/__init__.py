"""The Dask back end: row numbers stay on the client, and rows stay on the workers."""
