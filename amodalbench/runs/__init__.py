"""From a request to its record: plan, train, predict, score."""
