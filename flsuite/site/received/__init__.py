"""The models that a real site has received, and which of them serves."""
