"""The Flower apps."""

from flsuite.flower.apps import client_app, server_app

server = server_app("forest")
client = client_app("forest")
