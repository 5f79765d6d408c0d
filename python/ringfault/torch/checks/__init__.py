"""The parts of a Guard. Scores, thresholds and votes are those of detect/catalog, in C++."""
