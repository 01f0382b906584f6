"""Runs as git stores them: recording, reading, undoing, applying and sharing."""
