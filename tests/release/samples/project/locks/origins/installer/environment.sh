# shellcheck shell=bash disable=SC1090
# Loads the vendor's environment. The image names this file in BASH_ENV.
load_vendor_environment() {
    local script
    for script in /opt/acme/set_env.sh; do
        if [ -r "$script" ]; then . "$script"; fi
    done
}

if [ -z "${PROVISIONER_ENVIRONMENT_LOADED:-}" ]; then
    export PROVISIONER_ENVIRONMENT_LOADED=1
    load_vendor_environment
fi
