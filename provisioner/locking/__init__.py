"""Turns a stack into a lock, with the help of an engine."""
