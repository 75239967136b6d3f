"""Carries out a lock's steps. It decides nothing: the lock does."""
