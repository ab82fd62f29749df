"""The checker makes every call to an environment, runs the rules on it, and has a reporter for what they find."""
