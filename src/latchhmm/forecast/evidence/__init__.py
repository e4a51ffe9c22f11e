"""What is measured of a model on data: its quality, the rates of its rules, leaks and drift."""
