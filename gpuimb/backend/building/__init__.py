"""Write the rows that a recipe describes."""
