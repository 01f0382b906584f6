"""From a request to a Job: all that can be refused is refused here, before anything changes."""
