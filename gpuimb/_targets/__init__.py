"""Only for pickles of 0.3.0, which name a module in here."""
