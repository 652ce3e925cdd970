"""One module for each family of races."""
