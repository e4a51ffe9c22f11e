"""The experiments of Hochreiter and Mozer: tasks, the 1997 LSTM and the protocol."""
