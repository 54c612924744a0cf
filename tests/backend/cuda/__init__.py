"""What only the CUDA back end has."""
