"""StreamingUnderSampler, on each real engine."""
