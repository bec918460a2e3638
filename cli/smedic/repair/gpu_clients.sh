# Stops what has the GPUs open, and starts it again.
# It is a part of gpus.sh, which sets $task, $services, $revive and $was_reset.
# The unit in $revive is started even if it did not run.

PATH=$PATH:/usr/sbin:/sbin
seen= units= containers= modules= persistent= transient= may_fail= is_warm= must_restart_slurmd=

is_among() { case " $2 " in *" $1 "*) ;; *) false ;; esac; }
query() { nvidia-smi --query-gpu="$1" --format=csv,noheader; }
commas() { echo $* | tr ' ' ,; }
holders() { find /proc/[0-9]*/fd -lname '/dev/nvidia*' 2>/dev/null | cut -d/ -f3 | sort -un; }
is_loaded() { lsmod 2>/dev/null | grep -q "^$1 "; }

name_holders() {
    {
        for pid in $(holders); do name=$(ps -o comm= -p "$pid") && printf '%s\n' "$name (pid $pid)"; done
        ! is_loaded nvidia_drm || echo "the module nvidia_drm"
    } | paste -s -d , | sed 's/,/, /g'
}

# systemd stops the units that require a stopped one, and does not start them with it. So they are noted too.
note_unit() {
    is_among "$1" "$seen" && return 1
    seen="$seen $1"
    case $(systemctl is-active -- "$1") in active | activating | reloading) ;; *) return 1 ;; esac
    for dependant in $(systemctl show --property=RequiredBy,RequisiteOf,BoundBy,ConsistsOf -- "$1" | cut -d= -f2-); do
        note_unit "${dependant%.service}"
    done
    units="$1 $units"
}

stop_unit() {
    if note_unit "$1"; then
        systemctl stop -- "$1" || exit 1
    elif [ "$1" = "$revive" ] && ! is_among "$1" "$units"; then
        units="$1 $units"
        [ "$task" = fabric ] || may_fail=$1
    fi
}

holders_and_ancestors() {
    for pid in $(holders); do
        while [ "${pid:-0}" -gt 1 ]; do echo "$pid" && pid=$(ps -o ppid= -p "$pid" | tr -d ' '); done
    done
}

# One that was started with --rm would be gone for good, so it is left alone.
stop_containers() {
    command -v "$1" >/dev/null && family=$(echo $(holders_and_ancestors)) && [ -n "$family" ] || return 0
    for id in $(timeout 30 "$1" ps -q 2>/dev/null); do
        set -- "$1" $(timeout 30 "$1" inspect --format '{{.State.Pid}} {{.HostConfig.AutoRemove}} {{.Name}}' "$id")
        [ "${3:-}" = false ] && is_among "$2" "$family" || continue
        containers="$1:${4#/} $containers"
        timeout 120 "$1" stop "$id" >/dev/null
    done
}

# With AutoDetect=nvml, Slurm 23.02 to 25.05 keep NVML open. The node is drained and idle.
stop_slurmd_if_it_holds() {
    for pid in $(holders); do case $(ps -o comm= -p "$pid") in slurmd | slurmd-wlm) stop_unit slurmd ;; esac; done
}

quiesce() {
    trap wake EXIT
    trap 'exit 1' TERM
    persistence=$(query index,persistence_mode)
    persistent=$(echo "$persistence" | sed -n 's/, Enabled$//p')
    transient=$(echo "$persistence" | sed -n 's/, Disabled$//p')
    for unit in $services; do stop_unit "${unit%.service}"; done
    stop_slurmd_if_it_holds
    stop_containers docker
    stop_containers podman
    [ -z "$persistent" ] || nvidia-smi -i "$(commas $persistent)" -pm 0 >/dev/null
    # `modprobe -r` could take the driver itself along. One that stays loaded is named if the reset is refused.
    for module in nvidia_drm nvidia_modeset; do
        is_loaded $module && rmmod $module 2>/dev/null && modules="$module $modules"
    done
    # All this takes a while, and an admin may have resumed the node since.
    ! has_job || { echo "a job has started on the node"; exit 1; }
}

# slurmd comes last, since it finds the GPUs and their MIG instances only when it starts.
wake() {
    code=$? lost= forgotten=
    # Asked before Fabric Manager starts, since GPUs that join it only then are known to it.
    [ -n "$was_reset" ] || ! is_among "$FABRIC_MANAGER" "$units" || ! has_joined || forgotten=yes
    {
        for module in $modules; do modprobe $module || lost="$lost $module"; done
        [ -z "$is_warm" ] || [ -z "$transient" ] || nvidia-smi -i "$(commas $transient)" -pm 0
        for unit in $units; do
            [ "$unit" = slurmd ] || systemctl start -- "$unit" || [ "$unit" = "$may_fail" ] || lost="$lost $unit"
        done
        [ -z "$persistent" ] || nvidia-smi -i "$(commas $persistent)" -pm 1
        for entry in $containers; do timeout 120 "${entry%%:*}" start "${entry#*:}" || lost="$lost ${entry#*:}"; done
        if is_among slurmd "$units"; then
            systemctl start -- slurmd || lost="$lost slurmd"
        elif [ -n "$must_restart_slurmd" ]; then
            # It gives up at boot where gres.conf names the files of instances that are not there.
            [ "$(systemctl is-active -- slurmd)" = failed ] && systemctl start -- slurmd || systemctl try-restart slurmd
        fi
    } >/dev/null 2>&1
    [ $code != 0 ] || [ -z "$lost" ] || { echo "did not start again:$lost"; code=1; }
    [ -z "$forgotten" ] || code=$NEEDS_RESET
    exit $code
}
