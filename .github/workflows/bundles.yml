name: Bundles

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [packaging/**, pyproject.toml, .github/workflows/bundles.yml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  bundle:
    strategy:
      fail-fast: false
      matrix:
        # A Linux bundle needs the glibc that it was built on, or a later one.
        system: [ubuntu-22.04, macos-15, windows-2025]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    env:
      ORT_DISABLE_TELEMETRY: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install uv

      - name: Install the system's libraries
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          grep -v '^#' packaging/debian-libraries.txt | xargs sudo apt-get install --yes xvfb
      - name: Install Inno Setup
        if: runner.os == 'Windows'
        run: choco upgrade innosetup --yes --no-progress

      # Windows and Linux get a Vulkan build of llama.cpp beside the CPU one. macOS has Metal already.
      - run: python packaging/build.py --vulkan-index https://xorbitsai.github.io/xllamacpp/whl/vulkan

      - name: Try the .deb and the archive
        if: runner.os == 'Linux'
        run: |
          sudo apt-get install --yes ./dist/*.deb
          xvfb-run -a build/environment/bin/python packaging/smoke.py /usr/bin/companion
          tar -xf dist/*.tar.xz -C "$RUNNER_TEMP"
          xvfb-run -a build/environment/bin/python packaging/smoke.py "$RUNNER_TEMP/companion-desktop/companion"
      - name: Try the disk image
        if: runner.os == 'macOS'
        run: |
          hdiutil attach -nobrowse -mountpoint "$RUNNER_TEMP/image" dist/*.dmg
          ditto "$RUNNER_TEMP/image/Companion.app" /Applications/Companion.app
          codesign --verify --deep /Applications/Companion.app
          build/environment/bin/python packaging/smoke.py /Applications/Companion.app/Contents/MacOS/companion
      - name: Try the installer
        if: runner.os == 'Windows'
        shell: pwsh
        run: |
          $setup = Start-Process (Get-Item dist/*.exe).FullName '/VERYSILENT /SUPPRESSMSGBOXES' -Wait -PassThru
          if ($setup.ExitCode) { exit $setup.ExitCode }
          $app = "$env:LOCALAPPDATA/Programs/Companion"
          build/environment/Scripts/python.exe packaging/smoke.py "$app/companion.exe" "$app/companion-desktop.exe"

      - name: Add the source, which the GPL asks for
        if: runner.os == 'Linux'
        run: git archive --prefix companion-desktop/ --output dist/companion-desktop-source.tar.gz HEAD
      - uses: actions/upload-artifact@v5
        with:
          name: companion-${{ runner.os }}
          path: dist/
          compression-level: 0
          if-no-files-found: error
