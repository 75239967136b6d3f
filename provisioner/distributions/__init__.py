"""Wheels, source packages and git checkouts: choosing, opening, downloading and caching them."""
