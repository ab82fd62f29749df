"""Recording the current episode, its file, playing it again and shrinking it."""
