"""Looking at an environment from outside: the collector, and the Snapshot that it yields."""
