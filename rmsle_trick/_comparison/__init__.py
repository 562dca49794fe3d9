"""compare_models, its blend and its leaderboard."""
