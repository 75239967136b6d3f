"""The one judgement of packages' binaries: from facts to needs, from needs to rules, from rules to verdicts.

It does no I/O, and names no vendor or package. docs/binaries.md explains it.
"""
