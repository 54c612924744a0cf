"""`python -m gpuimb` prints what a bug report needs."""

from gpuimb import show_versions

if __name__ == "__main__":
    show_versions()
