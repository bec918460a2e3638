# One detached command on a node:
#   sh -c "$script" NAME look|busy|start|keep|stop ID BOOT GUARD ABANDON_AFTER TIMEOUT COMMAND...
# detached.py has the meaning of the arguments, sets $boot to the node's own, and defines has_job.
# The first line is the state: boot, rebooted, missing, taken, gone, running, or `ended WHY CODE` before the output.

verb=$1 id=$2 for_boot=$3 job_guard=$4 abandon_after=$5 timeout=$6
shift 6
run=$SMEDIC_FOLDER/errand.$id lock=$SMEDIC_FOLDER/errand.lock
# Those that harm no job harm no other command, and on the head there is one for each node of a batch.
[ "$job_guard" != none ] || lock=$run.lock
# The command's variables are set only in its own process, where their names cannot clash with these.
WITH_VARIABLES='set -- "$SMEDIC_INPUT" "$@"; unset SMEDIC_INPUT; eval "$(echo "$1" | base64 -d)"; shift; exec "$@"'

note() { echo "$2" >"$run/$1.$$" && mv "$run/$1.$$" "$run/$1"; }
tick() { IFS=. read -r now _ </proc/uptime; }
# A shared lock, so that two who ask do not take each other for a command.
is_held() { [ -e "$1" ] && ! flock -ns "$1" true; }

# logind has the file while a shutdown is scheduled, and the property while an inhibitor delays one.
is_going_down() {
    [ -e "${SMEDIC_SHUTDOWN_FILE:-/run/systemd/shutdown/scheduled}" ] ||
        [ "$(timeout 3 systemctl is-system-running)" = stopping ] ||
        [ "$(timeout 3 busctl --auto-start=no get-property org.freedesktop.login1 /org/freedesktop/login1 \
            org.freedesktop.login1.Manager PreparingForShutdown)" = 'b true' ]
} 2>/dev/null

# Sets $why if the command must not start, or go on.
must_end() {
    tick
    read -r until <"$run/until"
    if [ "$job_guard" != none ] && has_job; then why=job
    elif [ -e "$run/stop" ]; then why=stopped
    elif [ "$now" -gt "$until" ]; then why=abandoned
    else return 1
    fi
}

supervise() {
    why=done code=0
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        must_end && break
        # dcgmi stops its tests on SIGTERM, which can take 25 s. After a SIGKILL they would run on in the host engine.
        timeout -k 40 "$timeout" sh -c "$WITH_VARIABLES" "$0" "$@" >"$run/out" 2>&1 9>&- &
        while [ "$job_guard" = watched ] && kill -0 $! && ! must_end; do sleep 0.5; done
        [ $why = done ] || kill $!
        wait $!
        code=$?
        # A sweep may be in the middle of its level 1. A busy DCGM exits with 217, and from 4.3.1 with 222.
        case "$job_guard $code" in "watched 217" | "watched 222") ;; *) break ;; esac
        sleep 3
    done
    note end "$why $code"
}

start() {
    for tool in "$1" flock setsid pgrep; do command -v "$tool" >/dev/null || { echo "missing $tool"; exit; }; done
    find "$SMEDIC_FOLDER" -maxdepth 1 -name 'errand.*' -mtime +30 -exec rm -rf {} +
    exec 9>"$lock"
    # Someone who only asks has the lock for a moment.
    flock -w 0.5 9 || { echo taken; exit; }
    [ ! -d "$run" ] || { exec 9>&-; return; }
    # Only one mkdir succeeds, so the command runs once however often it is ordered.
    mkdir -m 700 "$run" && note until $((now + abandon_after)) && : >"$run/out" || exit
    setsid sh -c "$script" "$0" supervise "$id" '' "$job_guard" "$abandon_after" "$timeout" "$@" </dev/null >/dev/null 2>&1 &
    exec 9>&-
}

# The locks come first: a command that reboots has asked for that by the time it ends.
if [ "$verb" = busy ] && { is_held "$SMEDIC_FOLDER/errand.lock" || is_held "$run.lock" || is_going_down; }; then
    echo running
    exit
fi
case $verb in look | busy) echo "boot $boot"; exit ;; esac
[ "${for_boot:-$boot}" = "$boot" ] || { echo rebooted; exit; }
tick
case $verb in
supervise) supervise "$@"; exit ;;
stop) [ ! -d "$run" ] || note stop '' ;;
*) if [ -d "$run" ]; then note until $((now + abandon_after)); elif [ "$verb" = start ]; then start "$@"; fi ;;
esac

if [ ! -e "$run/end" ] && [ -d "$run" ] && is_held "$lock"; then
    echo running
elif [ -e "$run/end" ]; then
    echo "ended $(cat "$run/end")"
    tail -c 1000000 "$run/out"
else
    echo gone
fi
