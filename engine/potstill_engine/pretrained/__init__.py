"""Models that a library defines, built from a folder as data alone. They teach and they learn.

Import this package's modules only where they are needed: the libraries take seconds to load.
"""
