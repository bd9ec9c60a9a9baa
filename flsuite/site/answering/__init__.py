"""How a site answers a request."""
