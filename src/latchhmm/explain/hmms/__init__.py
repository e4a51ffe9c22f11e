"""An ordinary HMM: its states, its parameters, and its path along a sequence."""
