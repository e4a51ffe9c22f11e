"""The paper: blocks, emissions, inference, Baum-Welch, and the search for a structure."""
