"""A git-native Ralph loop: done means done, nothing is lost, it stops."""
