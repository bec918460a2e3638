# Resets the GPUs, restores their MIG layout, or both: sh -c SCRIPT NAME reset|fabric|mig DRIVER_TIMEOUT SERVICES LAYOUT
# Whatever fails, all that ran before is started again. `fabric` is a reset after which Fabric Manager has to run.
# A service that does not start again fails the step.
# scripts.py puts gpu_clients.sh and mig.sh first, and defines has_job, has_joined and the words in capitals.

task=$1 driver_timeout=$2 services=$3 layout=$4 revive= was_reset=

# The clock may be stepped during a boot.
uptime_seconds() { cut -d. -f1 /proc/uptime; }

# After a boot the driver may still be built, and a unit of the site's may make the instances.
await_driver() {
    end=$(($(uptime_seconds) + driver_timeout))
    while [ "$(systemctl is-system-running)" = starting ] && [ "$(uptime_seconds)" -lt $end ]; do sleep 2; done
    until said=$(nvidia-smi -L 2>&1); do
        [ "$(uptime_seconds)" -lt $end ] || { echo "$said" | head -n 1; exit "$NO_DRIVER"; }
        sleep 2
    done
}

# All at once is the one way that works on every board. A monitor may have them open for a moment.
reset_gpus() {
    for try in 1 2 3; do
        said=$(nvidia-smi -r 2>&1) && { was_reset=yes; echo "$said"; return; }
        echo "$said" | grep -qi 'in use by' || { echo "$said"; exit 1; }
        [ $try = 3 ] || sleep 2
    done
    held=$(name_holders)
    echo "the GPUs are in use by ${held:-a client that has no device open}"
    exit 1
}

must_reset=yes
case $task in
fabric) revive=$FABRIC_MANAGER services="$services $FABRIC_MANAGER" ;;
# No GPU would join again without it. It is also enabled on nodes that have no switch, where it cannot start.
reset) ! systemctl is-enabled --quiet -- "$FABRIC_MANAGER" 2>/dev/null || revive=$FABRIC_MANAGER ;;
mig) must_reset= && await_driver ;;
esac
plan_mig || refuse_layout
[ -n "$must_reset$todo" ] || exit 0

# GPUs that have joined change their MIG mode with no reset, and would need one if Fabric Manager stopped.
joined=
if [ -z "$must_reset" ] && has_joined; then
    joined=yes services=$(printf '%s\n' $services | grep -vx -e "$FABRIC_MANAGER" -e "$FABRIC_MANAGER.service")
fi
quiesce
[ -z "$joined" ] || ! is_among "$FABRIC_MANAGER" "$units" || must_reset=yes

if [ -n "$must_reset" ]; then
    reset_gpus
    [ -z "$layout" ] || warm_up
    plan_mig || refuse_layout
fi
[ -z "$todo" ] || restore_mig
