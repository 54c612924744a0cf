"""What holds for every sampler, or for several families."""
