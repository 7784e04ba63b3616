# detectron2 is not on PyPI, and each of conda-forge's builds is tied to one PyTorch, so it gets an environment of its own.
# For an NVIDIA GPU, write cuda* for cpu*, and drop the Python version.
name: lesionkit-detectron2
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - detectron2=0.6=cpu*
  - pip
