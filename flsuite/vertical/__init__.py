"""Vertical federation: the label holder leads, its partners answer, and the server only relays."""
