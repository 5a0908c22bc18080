"""Models that are sums of terms already, and have no trees: linear models, GLMs, EBMs and scorecards."""
