# shellcheck shell=bash
# Builds the C programs that the bindings' tests run in the guest, which has no compiler.

# Usage: stage_programs ROOT
#
# Sources each bindings/*/tests/for-lab.sh in its package's folder, after the tests were built.
stage_programs() {
    local list root=$1
    for list in "${here:?}"/../../bindings/*/tests/for-lab.sh; do
        [[ -f $list ]] || continue
        # shellcheck source=/dev/null
        (cd "${list%/tests/*}" && source "$list")
    done
}

# Usage: program LIBRARY SOURCE [FLAG...]
#
# LIBRARY is Cargo's name for it. The program is named as SOURCE, less the extension.
program() {
    local folder=$root/lab/programs/$1 source=$2 name=${2##*/} library soname
    library=$(library_called "$1" <"${work:?}/artifacts")
    [[ $library ]] || return 0 # its package is not under test
    soname=$(readelf -d "$library" | sed -n 's/.*(SONAME).*\[\(.*\)\]/\1/p')
    [[ -f $folder/$soname ]] || install -D "$library" "$folder/$soname"
    # shellcheck disable=SC2016 # the loader expands it
    aarch64-linux-gnu-gcc -O1 -Wall -Wextra -Werror -pthread "$source" -o "$folder/${name%.*}" \
        '-Wl,--as-needed,-rpath,$ORIGIN,-z,now' "$folder/$soname" "${@:3}"
}

# Usage: original PREFIX N FILE
#
# Cuts a program out of $PMUON_SHARED/originals into $work/FILE. It fails if they are not there.
original() {
    [[ -d ${PMUON_SHARED:-/nonexistent}/originals ]] && "$here/../testkit/cut-original" "$1" "$2" >"$work/$3"
}
