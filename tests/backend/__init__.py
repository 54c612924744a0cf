"""Searches and budgets, on every back end."""
