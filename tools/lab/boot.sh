# shellcheck shell=bash
# Builds the guest's file system and boots it.

# Fills a new root directory with what every guest has. The first argument is
# the directory, the second the arm64 pmuon binary.
stage_root() {
    local root=$1 pmuon=$2 system name
    system=$("${here:?}/setup" system)
    install -D "$system/busybox" "$root/bin/busybox"
    install -D "$pmuon" "$root/usr/bin/pmuon"
    install "$here/guest/init" "$root/init"
    install -D -t "$root/lab" "$here/guest/run-tests"
    for name in "${C_LIBRARIES[@]}" libgcc_s.so.1; do
        install -D -t "$root/lib" "$(aarch64-linux-gnu-gcc -print-file-name="$name")"
    done
    install -d "$root/job"
}

stage_papi() {
    local papi
    papi=$("$here/setup" papi)
    install -t "$1/lib" "$papi"/lib/*
}

# Prints its arguments as words for a POSIX shell.
quote() {
    local word
    for word; do
        printf " '%s'" "${word//\'/\'\\\'\'}"
    done
}

# Usage: boot ROOT exact|hybrid root|user COMMAND...
#
# Runs COMMAND in the guest, relays its output and returns its status. Reads
# $cpu, $icount_shift, $time_limit and any $kernel_options, and leaves the output in $work/stdout.
boot() {
    local root=$1 machine=$2 account=$3 system
    shift 3
    system=$("$here/setup" system) || return

    # By its full path, or busybox would prefer an applet of the same name.
    if [[ -f $root/job/$1 ]]; then set -- "/job/$1" "${@:2}"; fi
    echo "exec$(quote "$@")" >"$root/lab/command"
    chmod a+r "$root/lab/command"
    (cd "$root" && find . -print0 | cpio --null --create --format=newc --owner=0:0 --quiet) \
        >"${work:?}/initramfs" || return

    local qemu=(
        qemu-system-aarch64 -nodefaults -display none -no-reboot
        -machine 'virt,gic-version=3,highmem=off' -cpu "${cpu:?}" -m 2G
        # Only with icount does QEMU count instructions. sleep=off skips idle time.
        -icount "shift=${icount_shift:?},sleep=off"
        -kernel "$system/kernel" -initrd initramfs -serial file:console
        -append "console=ttyAMA0 quiet panic=-1 oops=panic ${kernel_options:-} PMUON_LAB=$machine -- $account"
        # Without ioeventfd a write reaches the host at once: none is lost at
        # power-off, and no late interrupt lands in a measurement.
        -device 'virtio-serial-pci,addr=1,ioeventfd=off'
        -chardev 'file,id=stdout,path=stdout' -device 'virtserialport,chardev=stdout,nr=1'
        -chardev 'file,id=stderr,path=stderr' -device 'virtserialport,chardev=stderr,nr=2'
        -chardev 'file,id=status,path=status' -device 'virtserialport,chardev=status,nr=3'
    )
    if [[ $machine == hybrid ]]; then
        dtc --out "$work/hybrid.dtb" --out-format dtb "$here/hybrid.dts" || return
        qemu+=(-smp 2 -dtb hybrid.dtb)
    fi

    emulate "${qemu[@]}"
}

# Runs QEMU under the time limit. It writes to files that are followed from here,
# since what a full pipe refuses would be lost when the guest powers off.
emulate() {
    local ended=0 relay
    truncate --size=0 "$work"/{stdout,stderr,status,console}
    env -C "$work" timeout --foreground --kill-after=5 "${time_limit:?}" "$@" </dev/null &
    emulator=$!
    follow "$work/stderr" >&2 &
    relay=$!
    follow "$work/stdout" &
    wait $! || stop_emulator # nobody is reading any more
    wait "$emulator" || ended=$?
    emulator=
    wait "$relay" || true
    guest_status "$ended"
}

follow() {
    tail --bytes=+1 --follow --sleep-interval=0.05 --pid="$emulator" "$1"
}

stop_emulator() {
    [[ -z ${emulator:-} ]] || kill "$emulator" 2>/dev/null || true
}

# Returns the status that the guest reported, given QEMU's.
guest_status() {
    local reported
    reported=$(<"$work/status")
    if (($1 == 0)) && [[ $reported =~ ^[0-9]+$ ]]; then
        return "$reported"
    fi
    tail -n 60 "$work/console" >&2
    case $1 in
    0) say "the guest stopped without a result" ;;
    124) say "the guest did not finish in $time_limit s (PMUON_LAB_TIMEOUT)" ;;
    *) say "QEMU or the relay of its output failed with status $1" ;;
    esac
    return "$LAB_FAILED"
}
