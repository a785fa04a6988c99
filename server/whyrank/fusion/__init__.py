"""From lists to one order. Pure: no index, no model."""
