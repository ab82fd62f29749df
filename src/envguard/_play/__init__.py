"""Playing an environment under a monitor, in one way for all interfaces. For `check*` calls and replays."""
