# Builds the sdist, and from it a wheel for each Python that pyproject.toml names. Nothing is published.
name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz

  wheels:
    needs: sdist
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/download-artifact@v6
        with:
          name: sdist
      - run: pipx run cibuildwheel==4.4.0 --output-dir wheelhouse rushlight-*.tar.gz
      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ runner.arch }}
          path: wheelhouse/*.whl
