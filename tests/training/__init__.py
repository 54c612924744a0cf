"""BalancedBatchSampler in real training frameworks."""
