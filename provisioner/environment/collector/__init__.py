"""The collector's parts. `provisioner.environment.script` joins them into one file.

They run in the inspected interpreter, so they use only the standard library of Python 3.8, import each other only
by `from provisioner.environment.collector.X import NAME`, and share one namespace.
"""
