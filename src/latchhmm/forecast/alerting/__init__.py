"""When a forecast alerts. `watch` runs this loop live, and `evaluate` replays a log through it."""
