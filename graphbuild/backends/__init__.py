"""The CPU and CUDA back ends, behind `protocol.Backend`."""
