"""Figures, reports and the leaderboard."""
