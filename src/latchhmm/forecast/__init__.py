"""From a question and a log to a model with its evidence."""
