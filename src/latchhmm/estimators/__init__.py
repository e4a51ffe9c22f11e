"""The public classes. They validate and delegate, and hold no mathematics."""
