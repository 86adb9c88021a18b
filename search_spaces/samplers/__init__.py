"""Samplers propose the next configuration to try: grid, random and TPE."""
