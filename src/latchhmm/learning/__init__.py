"""From sequences to a model: starts, Baum-Welch, search, pruning and growing."""
