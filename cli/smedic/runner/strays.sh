# Ends the GPU processes that are not spared: sh -c SCRIPT NAME GRACE "PROGRAM..." "USER..."

grace=$1 programs=$2 users=$3

# Where nvidia-smi fails it prints no pid, and a reset or a reboot has to do the rest.
strays() {
    for pid in $(nvidia-smi --query-compute-apps=pid --format=csv,noheader | grep -x '[0-9]*' | sort -u); do
        ps -o etimes=,user:32=,comm= -p "$pid" | {
            read -r age user name && [ "$age" -ge "$grace" ] || exit
            for spared in $programs; do [ "$name" != "$spared" ] || exit; done
            for spared in $users; do [ "$user" != "$spared" ] || exit; done
            echo "$pid"
        }
    done
}

for signal in TERM KILL; do
    pids=$(strays)
    [ -n "$pids" ] || exit 0
    ps -o pid=,user:32=,comm= -p "$(echo $pids | tr ' ' ,)"
    kill -s $signal $pids
    for _ in 1 2 3 4 5 6 7 8 9 10; do [ -n "$(strays)" ] && sleep 0.5 || break; done
done
pids=$(strays)
[ -z "$pids" ] || { echo "still on a GPU after SIGKILL:" $pids; exit 1; }
