"""Arrays and tables, in memory and lazy."""
