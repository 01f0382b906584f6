"""A small project with failing tests, and a scripted agent that fixes it."""
