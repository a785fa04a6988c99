"""Why each hit ranks where it does, and why a target is missing."""
