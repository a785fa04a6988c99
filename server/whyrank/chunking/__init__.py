"""Documents to passages that follow headings and paragraphs."""
