"""k-means on the back ends' search, with scikit-learn's random draws and so its clusters."""
