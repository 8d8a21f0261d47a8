#!/usr/bin/env bash
# Installs the committed tree in each way that users do, outside the checkout, and uses it.
# `make test-installs` runs it. PYTHON must have pip, and UV only saves downloading PyTorch thrice.
set -euo pipefail
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
git clone --quiet "$checkout" source
cp source/examples/tiny_gpt.py .

# It is the packaging that is tested, and four optimised builds would take long.
export SKBUILD_CMAKE_DEFINE=CMAKE_CXX_FLAGS_RELEASE=-O0

try() {
  local name=$1
  "$PYTHON" -m venv "$name"
  "$name/bin/pip" install --quiet "$2"
  "$name/bin/python" -c 'import memgauge, importlib.util as u; assert not u.find_spec("torch")'
  "$UV" pip install --quiet --python "$name" -c source/requirements/test.txt torch numpy
  "$name/bin/memgauge" run -o "$name-run" tiny_gpt.py --steps 3 2>&1 | grep HEALTHY
  "$name/bin/memgauge" fit tiny_gpt.py --steps 3 | grep FITS
  "$name/bin/memgauge" report "$name-run" --html "$name.html" >/dev/null
  grep -q 'id="timeline"' "$name.html"
  echo "$name: ok"
}

"$UV" build --quiet --sdist --out-dir dist source
try from-sdist dist/*.tar.gz
try from-git "git+file://$scratch/source"

"$UV" build --quiet --wheel --python "$PYTHON" --out-dir dist source
"$UV" tool run --quiet --with patchelf auditwheel repair --wheel-dir repaired dist/*.whl
for file in py.typed _core.pyi; do "$PYTHON" -m zipfile -l repaired/*.whl | grep "memgauge/$file"; done
try from-wheel repaired/*.whl

# The core by CMake alone, with headers from a folder of packages in place of the system's.
cmake -S source -B core -G Ninja -DCMAKE_INSTALL_PREFIX="$scratch/prefix" \
  -DCMAKE_CXX_FLAGS_RELEASE=-O0 -DMEMGAUGE_PACKAGE_FOLDER="$PACKAGES" >/dev/null
cmake --build core --target install >/dev/null
cmake -S source/examples/libtorch -B example -G Ninja -DCMAKE_PREFIX_PATH="$scratch/prefix" \
  -DTORCH_ROOT="$PACKAGES/torch" >/dev/null
cmake --build example >/dev/null
example/train native-run
from-wheel/bin/memgauge report native-run | grep '200 steps'
echo "CMake alone: ok"
