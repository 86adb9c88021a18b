"""File formats. `formats.py` recognises a file and calls its reader."""
