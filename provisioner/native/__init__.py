"""What shared libraries need, and which chips they have code for.

The collector embeds this package, so it uses only the standard library of Python 3.8. It opens no file itself.
"""
