"""The collector's parts. `provisioner.environment.script` embeds them, and the modules that they import, in one file.

They run in the inspected interpreter, so all of these use only the standard library of Python 3.8. Our own modules are
imported with `from provisioner... import NAME`, by which the script finds them.
"""
