# The start of the script that a sweep runs on a node. It needs sh and coreutils, and uses sed and gzip if they exist.
# script.py sets $token, $limit, $width and $has_input, and adds a `probe ... &` line for each probe, then `report`.

PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
export PATH LC_ALL=C
cd /
export SMEDIC_INPUT=
if [ "$has_input" = 1 ] && ! read -r SMEDIC_INPUT; then
    echo "the login did not pass on its standard input; look for ssh -n, StdinNull, or a login script that reads it" >&2
    exit 1
fi
exec </dev/null

# The newline ends whatever the login shell has printed.
printf '\n%s time %s\n' "$token" "$(date +%s.%N)"

# Memory comes first, because a sick node's disk may be full.
work=
for base in /run /dev/shm "${TMPDIR:-/tmp}"; do
    [ -w "$base" ] || continue
    home=$base/smedic.$uid.$(uname -n)
    [ -d "$home" ] || mkdir -m 700 "$home" 2>/dev/null
    [ -O "$home" ] && [ ! -L "$home" ] && work=$(mktemp -d "$home/run.XXXXXX") && break
done
[ -n "$work" ] || { echo "cannot write in /run, /dev/shm or /tmp" >&2; exit 1; }
export SMEDIC_FOLDER="$home"
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT PIPE TERM

# Whether a process of the group that we killed is still there, which means that it is stuck in the kernel.
# The group's leader is dead, so a process with that very id is a stranger's.
survives() {
    for stat in /proc/[0-9]*/stat; do
        # The process's name can hold line breaks and brackets. The fields follow the last of both.
        line=
        while read -r part; do line=$part; done <"$stat"
        set -- "$1" ${line##*) }
        case $2 in [DR]) [ "$4" = "$1" ] && [ "$stat" != "/proc/$1/stat" ] && return ;; esac
    done
    return 1
}

# probe KEY SECONDS TOOLS COMMAND TRIM
probe() {
    file=$work/$1
    found=${3:+no}
    for tool in $3; do command -v "$tool" && found=yes; done
    [ "$found" != no ] || { echo missing >"$file.end"; return; }
    if read -r group <"$home/$1.killed"; then
        survives "$group" && { echo hanging >"$file.end"; return; }
        rm -f "$home/$1.killed"
    fi

    trim=
    [ -n "$5" ] && command -v sed && trim='| sed -E "$4"'
    timeout -k 2 "$2" sh -c '
        { { (eval "$3"); echo $? >"$1.end"; } '"$trim"' | head -c "$2" >"$1.out"; } 2>&1 | head -c "$2" >"$1.err"
    ' smedic-probe "$file" "$limit" "$4" "$5" &
    group=$!
    wait $group && return
    # dcgmi needs a moment after SIGTERM to stop its test in the host engine.
    kill -0 -$group && sleep 1 && kill -9 -$group && echo $group >"$home/$1.killed"
    echo timeout >"$file.end"
} >/dev/null 2>&1

# One gzip for all, since starting a process costs more than its work. It keeps a file that it could not compress.
compress() {
    set --
    for file in "$work"/*.out "$work"/*.err; do [ ! -s "$file" ] || set -- "$@" "$file"; done
    [ $# = 0 ] || ! command -v gzip || gzip -1 -n "$@"
} >/dev/null 2>&1

encode() {
    if [ -s "$1" ]; then
        printf b && base64 -w0 <"$1"
    elif [ -s "$1.gz" ]; then
        printf z && base64 -w0 <"$1.gz"
    else
        printf -- -
    fi
}

# One line for each probe, TOKEN KEY END STDOUT STDERR, folded where pdsh would break it.
report() {
    wait
    compress
    for key; do
        read -r end <"$work/$key.end" || end=lost
        printf '%s %s %s ' "$token" "$key" "$end"
        encode "$work/$key.out"
        printf ' '
        encode "$work/$key.err"
        printf ' .\n'
    done | fold -b -w "$width"
}
