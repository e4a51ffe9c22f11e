"""Structure, parameters and the model file. No algorithms."""
