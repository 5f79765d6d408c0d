"""Finds damage in a results file. The rules are those of the program's folder results/.

They are written again here, so that the reader does not need the extension module.
"""
