"""Finding the checks that a project itself would demand of a change."""
