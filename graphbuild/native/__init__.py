"""The extension modules that are compiled from csrc/, one for each of its folders."""

from pkgutil import extend_path

# In a checkout, this folder hides the installed one, which has the compiled modules.
__path__ = extend_path(__path__, __name__)
