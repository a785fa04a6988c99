"""What a search does first when its sources may have moved on: pull their changes, ask them live, confirm the hits."""
