"""The Flower apps."""

from flsuite.flower.apps import client_app, server_app

server = server_app("secureboost")
client = client_app("secureboost")
