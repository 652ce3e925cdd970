#!/usr/bin/env bash
# Tests milane as users get it, outside the checkout: the wheel, and the installed library.
#
#   tools/test-packages.sh VENV [--full]
#
# VENV has requirements-python.txt, and build/ is built. With --full, also pip from a git URL and
# add_subdirectory, both of the last commit.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
tools=$(cd "$1" && pwd)
scratch=$(cd "$(mktemp -d)" && pwd -P)
trap 'rm -rf "$scratch" "$root/build-wheel"' EXIT
cd "$scratch"
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONDONTWRITEBYTECODE=1 MILANE_CACHE=$scratch/cache

setting() { sed -n "s/^$1:[A-Z]*=//p" "$root/build/CMakeCache.txt"; }

# With the settings of build/, in a folder that lies beside the sources as it does, each compile is
# one that ccache has seen.
same=()
for name in CMAKE_BUILD_TYPE CMAKE_C_COMPILER CMAKE_CXX_COMPILER CMAKE_CXX_COMPILER_LAUNCHER \
  CMAKE_CXX_FLAGS MILANE_UNITY MILANE_WERROR; do
  same+=("$name=$(setting "$name")")
done
same_for_pip=(-Cbuild-dir=build-wheel "-Ccmake.build-type=$(setting CMAKE_BUILD_TYPE)")
for define in "${same[@]:1}"; do same_for_pip+=("-Ccmake.define.$define"); done

# install_into NAME PIP_ARGUMENT... makes a new environment.
install_into() {
  "$tools/bin/python" -m venv --without-pip "$1"
  "$tools/bin/python" -m pip --python "$1/bin/python" install --quiet --no-compile \
    --constraint "$root/tools/requirements-python.txt" "${@:2}"
}

runs_a_model() {
  "$1/bin/python" "$root/examples/matmul.py" sim:m4 | grep "on sim:m4: 22 28 49 64"
  "$1/bin/milane" run "$root/examples/digits.mil" --input "$root/examples/digits.png" >/dev/null
}

the_wheel() {
  "$tools/bin/python" -m pip wheel --quiet --no-deps --no-build-isolation "${same_for_pip[@]}" \
    --wheel-dir built "$root"
  if [ "$(uname)" = Linux ]; then
    PATH=$tools/bin:$PATH auditwheel repair --wheel-dir wheel built/*.whl 2>repair.log ||
      { cat repair.log; return 1; }
  else
    mv built wheel
  fi
  ls -s -h wheel/*.whl
  install_into user wheel/*.whl
  runs_a_model user
  install_into user pytest pillow
  user/bin/python -m pytest -p no:cacheprovider -q "$root/tests/python"
}

the_installed_library() {
  cmake --install "$root/build" --prefix prefix >/dev/null
  cp -R "$root/examples" examples
  cmake -S examples -B examples/build -G Ninja -DCMAKE_PREFIX_PATH="$scratch/prefix" >/dev/null
  cmake --build examples/build
  ctest --test-dir examples/build --output-on-failure --no-tests=error
}

pkg_config() {
  local library
  library=$(dirname "$(find "$scratch/prefix" -name pkgconfig)")
  # shellcheck disable=SC2046
  cc examples/matmul.c -o matmul -Wl,-rpath,"$library" \
    $(PKG_CONFIG_PATH=$library/pkgconfig pkg-config --cflags --libs milane)
  ./matmul cpu | grep "on cpu: 22 28 49 64"
}

# Clang's importer is the one that Swift uses.
the_module_map() {
  echo '@import CMilane; const void* version(void) { return milane_version(); }' >import.m
  "$(command -v clang-19 || command -v clang)" -fsyntax-only -Werror -fmodules \
    -fmodules-cache-path=modules -Iprefix/include -Iprefix/include/milane import.m
}

a_git_url() {
  mkdir clones
  TMPDIR=$scratch/clones CCACHE_BASEDIR=$scratch/clones \
    install_into from-git "${same_for_pip[@]}" "git+file://$root"
  runs_a_model from-git
}

a_subdirectory() {
  git clone --quiet "$root" parent/milane
  cat >parent/CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.25)
project(parent LANGUAGES C CXX)
add_subdirectory(milane)
add_executable(app milane/examples/matmul.cpp)
target_link_libraries(app PRIVATE milane::milane)
CMAKE
  cmake -S parent -B parent/milane/build -G Ninja "${same[@]/#/-D}" >/dev/null
  CCACHE_BASEDIR=$scratch/parent cmake --build parent/milane/build --target app >/dev/null
  parent/milane/build/app cpu | grep "on cpu: 22 28 49 64"
}

the_public_surface() { "$tools/bin/python" "$root/tools/surface.py"; }

steps=(the_public_surface the_wheel the_installed_library pkg_config the_module_map)
[ "${2:-}" != --full ] || steps+=(a_git_url a_subdirectory)
for step in "${steps[@]}"; do
  start=$SECONDS
  "$step"
  echo "-- ${step//_/ }: passed in $((SECONDS - start)) s"
done
