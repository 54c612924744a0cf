"""Over-samplers that imbalanced-learn lacks."""
