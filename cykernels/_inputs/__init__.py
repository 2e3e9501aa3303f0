"""What every op needs of its arguments: arrays, tensors, ids, bags, tables and results."""
