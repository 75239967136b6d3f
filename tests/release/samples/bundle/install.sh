#!/bin/sh
# Installs this lock: acme-x1, x86_64, Python 3.11: acme-core 1.0, acme-ops 1.0, acme-sdk 5.0.
# Written by `provisioner lock`. It needs only Python and pip, and can be run again at any time.
set -eu

usage() {
    cat <<'END'
Usage: install.sh [OPTION]...
  --python PATH          the interpreter to install into; default: $PYTHON, else the active environment's
  --system               allow an interpreter that is in no virtual or conda environment
  --index-url URL        the main index; default: your pip setting
  --mirror NAME=URL      a mirror of a vendor's index; default: $PROVISIONER_MIRROR_<NAME>
  --find-links DIR|URL   also look for files here
END
}

fail() {
    echo "error: $1" >&2
    exit 2
}

here=$(dirname -- "$(readlink -f -- "$0")")
prefix=${VIRTUAL_ENV:-${CONDA_PREFIX:-}}
python=${PYTHON:-${prefix:+$prefix/bin/}python3}

# Take out our own options; the rest stay in "$@" for the installer.
for argument; do
    shift
    case ${awaited:-}:$argument in
        --python:*) python=$argument awaited= ;;
        --*) set -- "$@" "$awaited=$argument"; awaited= ;;
        :--python | :--index-url | :--mirror | :--find-links) awaited=$argument ;;
        :--python=*) python=${argument#*=} ;;
        :--system | :--index-url=* | :--mirror=* | :--find-links=*) set -- "$@" "$argument" ;;
        :-h | :--help) usage; exit 0 ;;
        *) usage >&2; fail "unknown argument ${argument%%[=:]*}" ;;
    esac
done
[ -z "${awaited:-}" ] || fail "$awaited needs a value"
[ ! -d "$python" ] || python=$python/bin/python
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 8))' ||
    fail "this lock needs Python 3.11, and $python is not that. Activate an environment, or pass --python."
[ -d "$here/installer" ] || fail "$here/installer is missing. Copy the whole lock folder."

installer() {
    "$python" -B "$here/installer" "$@"
}

downloads=$(mktemp -d)
trap 'rm -rf "$downloads"' EXIT
trap 'exit 130' INT TERM HUP

# Nothing changes until the machine fits, and every wheel is here with its locked hash.
installer check "$@"
installer fetch stack stack-acme last-acme-kernels-fast build-acme-ops app app-files --to "$downloads" "$@"

# Old copies go first: removing one later could take files that a new package shares with it.
installer remove stack stack-acme last-acme-kernels-fast build-acme-ops app app-files --keep pip

# Each step is one `pip install --no-deps --require-hashes --force-reinstall` of steps/NAME/step.json.

# acme-kernels-plain: the accelerator stack
installer install stack --find-links "$downloads" "$@"

# acme-core: only from the `acme` index
installer install stack-acme --find-links "$downloads" "$@"

# acme-kernels-fast: installed after acme-kernels-plain. Both ship acme_kernels/, and only the fast files use the card
installer install last-acme-kernels-fast --find-links "$downloads" "$@"

# acme-ops: built from source, against the locked packages
installer install build-acme-ops --find-links "$downloads" "$@"

# app, leaf, strict: the other requirements
installer install app --find-links "$downloads" "$@"

# local-tool: wheels from a file or a URL
installer install app-files --find-links "$downloads" "$@"

installer verify

echo 'Installed. Set these where you run it:' >&2
cat <<'END'
export ACME_FAST=1
END
