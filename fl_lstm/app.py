"""The Flower apps."""

from flsuite.flower.apps import client_app, server_app

server = server_app("lstm")
client = client_app("lstm")
