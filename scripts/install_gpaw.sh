#!/usr/bin/env bash
# Installs GPAW from conda-forge into .gpaw, where the test of the DFT round trip looks for it.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ -e .gpaw/.installed ]; then
    exit 0
fi
if ! command -v micromamba > /dev/null; then
    echo "Installing GPAW needs micromamba, which is not on the PATH." >&2
    exit 1
fi
rm -rf .gpaw
micromamba create --yes --quiet --no-pyc --prefix "$PWD/.gpaw" --override-channels --channel conda-forge gpaw=26.7
touch .gpaw/.installed
