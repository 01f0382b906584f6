"""Issues into goals, runs into pull requests, and reviews into feedback, through `gh api`."""
