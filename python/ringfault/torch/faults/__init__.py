"""Faults in a PyTorch model, and campaigns of them. Nothing that checks may import this."""
