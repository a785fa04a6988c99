"""Measuring and tuning the ranking on judged queries."""
