"""From a container to checked labels and features."""
