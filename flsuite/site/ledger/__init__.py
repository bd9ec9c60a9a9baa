"""What a site has spent and sent."""
