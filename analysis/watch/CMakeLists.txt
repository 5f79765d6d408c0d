# Samples the local ports' counters and keeps them.
