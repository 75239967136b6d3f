#!/bin/sh
# Usage: system.sh [TOOL]... [--packages PACKAGE...]
# A package may be written deb:NAME or rpm:NAME, for one kind of system alone.
# Installs, with apt, dnf or yum, the tools and packages that are missing. If none is, it needs no network.
set -eu

if command -v apt-get >/dev/null; then
    family=deb
else
    family=rpm
fi

has_tool() {
    case $1 in
        Python.h) python3 -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' ;;
        pip) python3 -c 'import ensurepip' || python3 -c 'import pip' ;;
        ensurepip) python3 -c 'import ensurepip' ;;
        *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

has_package() {
    case $family in
        deb) dpkg-query --show --showformat '${db:Status-Status}' -- "$1" | grep -qx installed ;;
        rpm) rpm --query -- "$1" ;;
    esac >/dev/null 2>&1
}

packages_of() {
    case $family:$1 in
        deb:Python.h) echo python3-dev ;;
        rpm:Python.h) echo python3-devel ;;
        deb:pip | deb:ensurepip) echo python3-venv ca-certificates ;;
        rpm:pip | rpm:ensurepip) echo python3-pip ;;
        deb:gcc) echo gcc libc6-dev ;;
        rpm:g++) echo gcc-c++ ;;
        deb:pg_config) echo libpq-dev ;;
        rpm:pg_config) echo libpq-devel ;;
        rpm:gfortran) echo gcc-gfortran ;;
        rpm:pkg-config) echo pkgconfig ;;
        *:ninja) echo ninja-build ;;
        *) echo "$1" ;;
    esac
}

missing=
kind=tool
for name; do
    if [ "$name" = --packages ]; then
        kind=package
    elif [ "$kind" = package ]; then
        case $name in
            "$family":*) name=${name#*:} ;;
            deb:* | rpm:*) continue ;;
        esac
        has_package "$name" || missing="$missing $name"
    else
        has_tool "$name" || missing="$missing $(packages_of "$name")"
    fi
done
[ -n "$missing" ] || exit 0

set -f
# shellcheck disable=SC2086 # one word for each package
set -- $missing
if [ "$family" = deb ]; then
    apt-get update --quiet
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -o Dpkg::Use-Pty=0 --no-install-recommends "$@"
    apt-get clean
    set +f
    rm -rf /var/lib/apt/lists/*
elif manager=$(command -v dnf || command -v yum); then
    "$manager" install --assumeyes --setopt=install_weak_deps=False "$@"
    "$manager" clean all
else
    echo "error: this system lacks$missing, and has no apt-get, dnf or yum to install that with." >&2
    exit 1
fi
