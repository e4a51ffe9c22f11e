"""From a model to rules, a diagram and the story of one case."""
