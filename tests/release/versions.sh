#!/usr/bin/env bash
# Builds one wheel for each Python, and tests it with several builds of PyTorch.
# `make test-versions` runs it. It needs micromamba, and about 25 GB in CACHE.
set -euo pipefail
home=$CACHE/versions
declare -A torches=(
  [3.10]="2.5.1"
  [3.11]="2.16.0"
  [3.12]="2.5.1 2.10.0 2.16.0 cpu"
  [3.13]="2.16.0"
  [3.14]="2.16.0"
  [3.15]=""
)

for version in ${PYTHONS:-3.10 3.11 3.12 3.13 3.14 3.15}; do
  python=$home/python$version/bin/python
  test -x "$python" || micromamba create --quiet --yes -c conda-forge -p "$home/python$version" "python=$version"
  # One build folder, so that the core is compiled once. Seeing these, the back end would empty it.
  rm -f "$home"/build/{CMakeCache.txt,.skbuild-info.json}
  "$UV" build --quiet --wheel --clear --python "$python" --out-dir "$home/wheel$version" \
    -Cbuild-dir="$home/build" -Ccmake.define.MEMGAUGE_PACKAGE_FOLDER="$PACKAGES" \
    -Ccmake.define.CMAKE_MAKE_PROGRAM="$(command -v ninja)"
  for torch in ${torches[$version]:-none}; do
    place=$home/$version-$torch
    case $torch in
      cpu)  # PyPI has only CUDA builds.
        test -d "$place" || micromamba create --quiet --yes -c conda-forge -p "$place" "python=$version" pytorch-cpu numpy
        packages=() tests=(tests/python/test_{cpu,versions}.py -k "the_profilers or (the_frames and not gpu)") ;;
      none) packages=() tests=(tests/python/test_versions.py -k without_pytorch) ;;
      *) packages=("torch==$torch" numpy) tests=(tests/python/test_{gpu_exactness,values,versions}.py -k "(random_programs and 5) or the_frames or steered or blamed or loops") ;;
    esac
    test -d "$place" || "$UV" venv --quiet --python "$python" "$place"
    "$UV" pip install --quiet --python "$place/bin/python" --reinstall-package memgauge \
      "$home/wheel$version"/*.whl pytest pytest-xdist "${packages[@]}"
    echo -n "Python $version, PyTorch $("$UV" pip list --quiet --python "$place/bin/python" | awk '$1 == "torch" {print $2}') ($torch): "
    "$place/bin/python" -m pytest -q -n auto --maxprocesses 4 "${tests[@]}" >"$home/log" || { cat "$home/log"; exit 1; }
    tail -1 "$home/log"
  done
done
