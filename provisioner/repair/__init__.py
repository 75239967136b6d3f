"""From Findings to a Plan, and from a Plan to a journalled transaction. `sync` uses the same one."""
