"""Guarding the environments of a script that was not written for it.

Nothing here imports NumPy or Gymnasium before the script does, since a script may set their variables first.
"""
