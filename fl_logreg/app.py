"""The Flower apps."""

from flsuite.flower.apps import client_app, server_app

server = server_app("logistic")
client = client_app("logistic")
