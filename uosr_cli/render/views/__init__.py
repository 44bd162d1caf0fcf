"""One module for each command's report, under the command's name.

A view defines `tables(report, metrics)`. It may add `summary(report)`, the sentences that open
the HTML page, and `figures(report)`, which imports matplotlib only when it is called.
"""
