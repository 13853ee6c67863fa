# shellcheck shell=bash disable=SC2154
# Downloads into $deps, never into the system. Each folder is marked once it is whole, so an
# interrupted download starts again and a finished one needs no network.

conda_program() { command -v micromamba || command -v mamba || command -v conda; }
have_conda() { conda_program >/dev/null; }
have_venv() { "${venv_python:-python3}" -c 'import ensurepip, venv' 2>/dev/null; }

holds() { [[ $(cat "$1/.lockstep-holds" 2>/dev/null) == "${*:2}" ]]; }
mark() { echo "${*:2}" >"$1/.lockstep-holds"; }

# from_conda FOLDER DESCRIPTION PACKAGE...
from_conda() {
  local folder=$1 description=$2
  shift 2
  if holds "$folder" "$@"; then return; fi
  say "downloading $description from conda-forge into $folder"
  rm -rf "$folder"
  "$(conda_program)" create --yes --quiet --prefix "$folder" --override-channels \
    --channel conda-forge "$@" && mark "$folder" "$@"
}

# from_pypi FOLDER DESCRIPTION PACKAGE...: makes a venv of $venv_python, or else of python3.
from_pypi() {
  local folder=$1 description=$2
  shift 2
  if holds "$folder" "$@"; then return; fi
  have_venv || { say "python3 with its venv module (Debian: python3-venv) is missing" && return 1; }
  say "downloading $description from PyPI into $folder"
  "${venv_python:-python3}" -m venv --clear "$folder" &&
    "$folder/bin/python3" -m pip install --quiet --disable-pip-version-check --no-compile "$@" &&
    mark "$folder" "$@"
}

# from_apt FOLDER DESCRIPTION PACKAGE...: unpacks Debian or Ubuntu packages, without root.
from_apt() {
  local folder=$1 description=$2 archive runtimes own
  shift 2
  if holds "$folder" "$@"; then return; fi
  say "downloading $description with apt-get into $folder"
  rm -rf "$folder" && mkdir -p "$folder/lists/partial" || return
  local private=(-qq -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder/lists"
    -o "APT::Sandbox::User=$(id -un)")
  apt-get "${private[@]}" update || return
  # The shared libraries are in other packages, whose names carry a version.
  read -ra runtimes <<<"$(apt-cache "${private[@]}" depends "$@" |
    sed -nE 's/^ *Depends: ((libssl|zlib)[0-9][^ ]*)$/\1/p' | tr '\n' ' ')"
  (cd "$folder/lists" && apt-get "${private[@]}" download "$@" ${runtimes[@]+"${runtimes[@]}"}) || return
  for archive in "$folder"/lists/*.deb; do dpkg -x "$archive" "$folder" || return; done
  # The compiler looks for a processor's own headers, such as OpenSSL's, only under /usr.
  for own in "$folder"/usr/include/*-linux-*; do
    [[ ! -d $own ]] || cp -r "$own/." "$folder/usr/include" || return
  done
  rm -rf "$folder/lists" && mark "$folder" "$@"
}

site_packages() { "$1/bin/python3" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }
