"""What a pretrained model adds to a column of text: its embeddings, and similar words."""
