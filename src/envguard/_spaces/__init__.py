"""A space is copied once into a model. `fast` compiles it to a "surely fine" test; `diagnosis` alone finds fault."""
