name: Test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 5 * * 1"

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        comfyui: [v0.30.0, master] # the oldest supported, and the newest
    env:
      COMFYUI_DIR: ${{ github.workspace }}/ComfyUI
    steps:
      - uses: actions/checkout@v4
        with:
          path: pack
          fetch-depth: 0
      - uses: actions/checkout@v4
        with:
          repository: Comfy-Org/ComfyUI
          ref: ${{ matrix.comfyui }}
          path: ComfyUI
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: sudo apt-get update && sudo apt-get install -y ffmpeg
      - run: bash pack/.ci/run
