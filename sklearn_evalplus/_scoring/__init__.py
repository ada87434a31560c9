"""From `scoring=` to metrics that can score stored predictions."""
