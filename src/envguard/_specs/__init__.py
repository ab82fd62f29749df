"""A spec describes the valid values of a field. `matcher` gives its fast test, and `explain` alone finds fault."""
