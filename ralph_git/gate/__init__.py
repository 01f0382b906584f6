"""What must hold before a run is done: checks, the plan, frozen files, the first tests."""
