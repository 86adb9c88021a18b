"""Models that users bring: finding them, and taking down their settings and code."""
