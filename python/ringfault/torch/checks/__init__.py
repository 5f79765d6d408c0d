"""The parts of a Guard. Scores, thresholds and votes are those of detect/scoring, in C++."""
