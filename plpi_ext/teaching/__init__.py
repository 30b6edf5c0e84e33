"""What the teacher of every adapter does, whatever its framework."""
