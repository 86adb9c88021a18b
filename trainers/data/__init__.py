"""Raw cells, and the arrays that they become before anything is fitted."""
