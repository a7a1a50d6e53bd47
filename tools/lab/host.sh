# shellcheck shell=bash
# What the lab needs of the host: Debian packages, and Rust for arm64.

# Each Debian package, with a program or file that shows it is installed.
readonly -A NEEDS=(
    [cpio]=cpio
    [debian-archive-keyring]=/usr/share/keyrings/debian-archive-keyring.gpg
    [device-tree-compiler]=dtc
    [gcc-aarch64-linux-gnu]=aarch64-linux-gnu-gcc
    [jq]=jq
    [libc6-dev-arm64-cross]=/usr/aarch64-linux-gnu/include/stdio.h
    [qemu-system-arm]=qemu-system-aarch64
)

list_packages() {
    printf '%s\n' "${!NEEDS[@]}" | sort
}

require_packages() {
    local package need missing=()
    for package; do
        need=${NEEDS[$package]}
        if [[ $need == /* && -e $need ]] || command -v "$need" >/dev/null; then
            continue
        fi
        say "missing $need (Debian package $package)"
        missing+=("$package")
    done
    ((${#missing[@]} == 0)) || die "to install: apt-get install ${missing[*]}"
}

rust_has_target() {
    local libraries
    libraries=$(rustc --print target-libdir --target "$TARGET" 2>/dev/null) && [[ -d $libraries ]]
}

rustup_add_target() {
    command -v rustup >/dev/null && timeout 60 rustup target add "$TARGET" >&2 && rust_has_target
}

# Makes `cargo` build for the guest from here on.
enter_cross_environment() {
    require_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    export CARGO_BUILD_TARGET=$TARGET
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    export CC_aarch64_unknown_linux_gnu=aarch64-linux-gnu-gcc
    export AR_aarch64_unknown_linux_gnu=aarch64-linux-gnu-ar

    if rust_has_target; then return; fi
    # A fallback in the cache means that rustup failed before: do not wait for it again.
    local fallback
    if ! fallback=$("${here:?}/setup" --if-ready rust); then
        if rustup_add_target; then return; fi
        fallback=$("$here/setup" rust)
    fi
    PATH=$fallback/env/bin:$PATH
}

# Prints the shared library that Cargo calls $1, given its JSON messages.
library_called() {
    jq --raw-output --arg name "$1" 'select(.target.name == $name) | .filenames[]? | select(endswith(".so"))'
}
