"""Input whose rows are all in this process, on the host or on a device."""
