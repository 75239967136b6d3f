"""Carries out a lock's steps. It is copied into each lock folder, so it needs only Python 3.8+ and pip."""
