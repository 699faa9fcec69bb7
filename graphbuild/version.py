"""The package's version. It is here so that no module has to import the package's top level."""

__version__ = "0.7.0"
