"""Runs withy and its peers against a scripted model, and compares what they take."""
