"""Gradients and updates of tables: grouping ids, summing their gradients, applying a rule."""
