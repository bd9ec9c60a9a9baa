"""The Flower apps."""

from flsuite.flower.apps import client_app, server_app

server = server_app("naive-bayes")
client = client_app("naive-bayes")
