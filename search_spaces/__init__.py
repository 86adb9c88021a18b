"""What to try: distributions, settings, presets and search algorithms."""
