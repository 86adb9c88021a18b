"""What a pretrained model adds to a column: embeddings of texts or images, and similar words."""
