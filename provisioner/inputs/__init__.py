"""What people already have: requirements files, package lists, reports and locks."""
