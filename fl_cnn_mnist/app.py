"""The Flower apps. They serve `mobilenet-v3-small` too, if `model.name` says so."""

from flsuite.flower.apps import client_app, server_app

server = server_app("resnet18")
client = client_app("resnet18")
