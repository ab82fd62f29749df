"""A monitor makes the calls to one kind of environment, and feeds what it sees to the rules."""
