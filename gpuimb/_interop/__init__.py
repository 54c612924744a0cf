"""Other libraries' estimators: where their data must be, and how to read their answers."""
