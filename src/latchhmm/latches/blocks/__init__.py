"""What the states of a block say about the events so far."""
