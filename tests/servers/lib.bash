# What the server scripts share. Each script runs in its own shell under `set -e`, in a new directory
# of its own, $DIR.

TOOLS=${IDEMPOT_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/idempot/tools}
TESTS=$PWD/tests
SCRATCH=$(mktemp -d)
# Servers that refuse to run as root reach their directory as another user.
chmod 755 "$SCRATCH"
mkdir -p "$TOOLS"
touch "$SCRATCH/pids" "$SCRATCH/env"
# Debian's is optimised. One that pyenv has built takes the emulators a third longer.
DEBIAN_PYTHON=/usr/bin/python3
export TOOLS TESTS DEBIAN_PYTHON

stop_servers() {
  local pid
  # The data is thrown away, so nothing needs a clean shutdown.
  while read -r pid; do
    kill -KILL -- "-$pid" 2>/dev/null || true
  done <"$SCRATCH/pids"
  rm -rf "$SCRATCH" 2>/dev/null || true
}
trap stop_servers EXIT
trap 'exit 130' INT TERM

# start_server NAME: runs tests/servers/NAME.sh and takes over the variables that it provides.
start_server() {
  local DIR=$SCRATCH/$1
  mkdir "$DIR"
  # A shell of its own, since `set -e` has no effect anywhere inside a condition.
  DIR=$DIR SCRATCH=$SCRATCH bash -euo pipefail -c "$(declare -f); cd \"\$DIR\"; source \"\$0\"" \
    "$TESTS/servers/$1.sh" || return 1
  # shellcheck source=/dev/null
  source "$SCRATCH/env"
}

# provide VARIABLE VALUE: exports a variable to the tests.
provide() {
  printf 'export %s=%q\n' "$1" "$2" >>"$SCRATCH/env"
}

# background COMMAND...: starts a command in a process group of its own, which is ended on exit.
background() {
  set -m
  "$@" </dev/null &
  echo $! >>"$SCRATCH/pids"
  set +m
}

# daemon COMMAND...: starts a server, logging to $DIR/log.
daemon() {
  background "$@" >>"$DIR/log" 2>&1
  disown
}

listening() {
  (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

# free_port: prints an unused port, below the range that outgoing connections take theirs from.
free_port() {
  local port
  while :; do
    port=$((10000 + (RANDOM * 32768 + RANDOM) % 22000))
    if ! listening "$port" && mkdir "$SCRATCH/port-$port" 2>/dev/null; then
      echo "$port"
      return
    fi
  done
}

# await COMMAND...: repeats the command until it succeeds, for two minutes at most.
await() {
  local deadline=$((SECONDS + 120))
  until "$@" >/dev/null 2>&1; do
    if ((SECONDS > deadline)); then
      echo "tests/run: gave up waiting for: $*" >&2
      tail -n 20 "$DIR/log" >&2
      return 1
    fi
    sleep 0.1
  done
}

install_apt() {
  local root=()
  ((EUID == 0)) || root=(sudo -n)
  "${root[@]}" apt-get update -qq >/dev/null &&
    "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 \
      install -y -qq --no-install-recommends "$@" >/dev/null && return
  echo "tests/run: install what Debian has as: apt-get install $*" >&2
  return 1
}

# need_apt PROGRAM PACKAGE...: installs Debian packages unless the program is there.
need_apt() {
  command -v "$1" >/dev/null || install_apt "${@:2}"
}

# need_conda NAME PACKAGE...: installs packages from conda-forge into $TOOLS/NAME.
need_conda() {
  local prefix=$TOOLS/$1
  shift
  [[ -e $prefix/.installed ]] && return
  rm -rf "$prefix"
  micromamba create -q -y -p "$prefix" -c conda-forge "$@" >/dev/null &&
    touch "$prefix/.installed" && return
  echo "tests/run: install micromamba, which fetches $* from conda-forge" >&2
  return 1
}

# need_pip NAME REQUIREMENT...: installs Python packages into the environment $TOOLS/NAME.
need_pip() {
  local prefix=$TOOLS/$1
  shift
  [[ $(cat "$prefix/.installed" 2>/dev/null) == "$DEBIAN_PYTHON $*" ]] && return
  # Debian's Python comes without the part that makes environments.
  { "$DEBIAN_PYTHON" -c 'import ensurepip' 2>/dev/null || install_apt python3 python3-venv; } &&
    "$DEBIAN_PYTHON" -m venv --clear "$prefix" && "$prefix/bin/pip" install -q "$@" &&
    echo "$DEBIAN_PYTHON $*" >"$prefix/.installed" && return
  echo "tests/run: could not fetch $* from PyPI, which needs $DEBIAN_PYTHON with venv" >&2
  return 1
}

# need_node: puts Node.js 20 or later on the path, with npm. Debian 12 has only 18.
need_node() {
  local version
  version=$(node --version 2>/dev/null) || version=v0.
  version=${version%%.*}
  ((${version#v} >= 20)) && command -v npm >/dev/null && return
  need_conda node 'nodejs=22' && PATH=$TOOLS/node/bin:$PATH
}

# need_npm NAME PACKAGE...: installs npm packages into $TOOLS/NAME/node_modules.
need_npm() {
  local prefix=$TOOLS/$1
  shift
  need_node || return
  [[ $(cat "$prefix/.installed" 2>/dev/null) == "$*" ]] && return
  mkdir -p "$prefix" &&
    npm install --silent --no-audit --no-fund --prefix "$prefix" "$@" &&
    echo "$*" >"$prefix/.installed" && return
  echo "tests/run: npm could not fetch $*" >&2
  return 1
}

# certificate: makes a throw-away authority (ca.pem) and a certificate for localhost (server.pem,
# server.key) in $DIR.
certificate() {
  need_apt openssl openssl
  local key=(-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2)
  openssl req -x509 "${key[@]}" -subj /CN=idempot-test-ca -keyout ca.key -out ca.pem 2>>log
  openssl req -x509 "${key[@]}" -subj /CN=localhost -CA ca.pem -CAkey ca.key \
    -addext 'subjectAltName=DNS:localhost,IP:127.0.0.1' -addext 'basicConstraints=CA:FALSE' \
    -keyout server.key -out server.pem 2>>log
}
