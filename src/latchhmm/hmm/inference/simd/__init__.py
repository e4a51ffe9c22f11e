"""The vector kernels, and the code that writes them."""
