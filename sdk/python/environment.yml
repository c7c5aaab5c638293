# The tools that generate, check and build the Python SDK. What they generate is
# committed, so the generators' versions are exact.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - grpcio-tools=1.78.1
  - protobuf=6.33.5
  - mypy-protobuf=3.5.0
  - grpcio-status
  - mypy=1.20
  - types-protobuf
  - ruff=0.16
  - python-build
  - setuptools
  - pip
  - grpcurl=1.9
