"""The plots of the page, of `--paper` and of `report.figures`, all drawn by matplotlib.

A plot is a `@styled` function that draws on `new_axes()` and returns `laid_out(axes, ...)`.
matplotlib takes half a second to import, so nothing imports this package until it draws.
"""
