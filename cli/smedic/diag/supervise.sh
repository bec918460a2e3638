# One diagnostic on a node: sh -c "$script" NAME start|keep|stop ID PATIENCE TIMEOUT COMMAND...
# It outlasts its connection, and ends by itself when a job appears or when nobody has asked for PATIENCE seconds.
# The first line is its state: missing, taken, gone, running, or `ended WHY CODE` before what the command printed.

verb=$1 id=$2 patience=$3 timeout=$4
shift 4
run=$SMEDIC_FOLDER/diag.$id lock=$SMEDIC_FOLDER/diag.lock
ALREADY_RUNNING=217

note() { echo "$2" >"$run/$1.$$" && mv "$run/$1.$$" "$run/$1"; }
tick() { IFS=. read -r now _ </proc/uptime; }

# Sets $why if the diagnostic must not go on. The brackets leave out the step daemon that cgroup v2 always has.
must_end() {
    tick
    read -r until <"$run/until"
    if pgrep -u 0 -f '^slurmstepd: \[' >/dev/null; then why=job
    elif [ -e "$run/stop" ]; then why=stopped
    elif [ "$now" -gt "$until" ]; then why=abandoned
    else return 1
    fi
}

supervise() {
    why=done code=0
    # A sweep may be in the middle of its level 1.
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        must_end && break
        # dcgmi stops its tests on SIGTERM, which can take 25 s. After a SIGKILL they would run on in the host engine.
        timeout -k 40 "$timeout" "$@" >"$run/out" 2>&1 &
        while kill -0 $! && ! must_end; do sleep 0.5; done
        [ $why = done ] || kill $!
        wait $!
        code=$?
        [ $code = $ALREADY_RUNNING ] || break
        sleep 3
    done
    note end "$why $code"
}

tick
case $verb in
supervise) supervise "$@"; exit ;;
stop) [ ! -d "$run" ] || note stop '' ;;
keep) [ ! -d "$run" ] || note until $((now + patience)) ;;
start)
    for tool in "$1" flock setsid pgrep; do command -v "$tool" >/dev/null || { echo "missing $tool"; exit; }; done
    find "$SMEDIC_FOLDER" -maxdepth 1 -type d -name 'diag.*' -mtime +0 -exec rm -rf {} +
    exec 9>"$lock"
    flock -n 9 || { echo taken; exit; }
    mkdir "$run" && note until $((now + patience)) && : >"$run/out" || exit
    setsid sh -c "$script" "$0" supervise "$id" "$patience" "$timeout" "$@" </dev/null >/dev/null 2>&1 &
    ;;
esac

if [ ! -e "$run/end" ] && [ -d "$run" ] && ! flock -n "$lock" true; then
    echo running
elif [ -e "$run/end" ]; then
    echo "ended $(cat "$run/end")"
    cat "$run/out"
else
    echo gone
fi
