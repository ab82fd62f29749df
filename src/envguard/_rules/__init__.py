"""The checks, one family a file. A rule yields findings, and knows nothing of wrappers, levels or the time."""
