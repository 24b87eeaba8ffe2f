"""Where the totals and the samples go."""
