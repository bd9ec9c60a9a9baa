"""A saved model as a file that other programs run: ONNX, or a PyTorch state dict.

A classifier's package takes part with a module `export`, whose `graph(model, features)` gives its
logits or its predicted number. That of a network also has `state(model)`, a `networks.Weights`.
"""
