"""What only RAPIDS has. `make test-rapids` runs these."""
