"""The C++ inner loops, and what builds them into one library."""
