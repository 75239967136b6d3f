"""The stacks that people run, and the command that proves them: `python -m tests.stacks`."""
