"""Under-samplers that imbalanced-learn lacks."""
