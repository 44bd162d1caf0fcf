"""What the rows mean: runs, splits, columns, classes and overlaps."""
