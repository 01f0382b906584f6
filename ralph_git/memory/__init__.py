"""Pure functions of the recorded rounds: what the next prompt says, and warning signals."""
