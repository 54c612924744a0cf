"""The real RAPIDS, with or without a driver. `make test-rapids` names these files to run them."""

collect_ignore_glob = ["*.py"]
