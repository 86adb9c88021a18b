"""Frozen pretrained models, which turn a text or an image into a vector."""
