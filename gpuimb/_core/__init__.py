"""What every layer shares: arrays, recipes, parameter rules, warnings, progress and text."""
