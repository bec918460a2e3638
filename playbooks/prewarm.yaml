version: 1
summary: Copy a container image or a model to node-local disk, checksummed, while jobs run.
batch: 8
parameters:
  source: {type: path, help: A file or a folder that the nodes can read.}
  into: {type: path, help: The local folder for the copy.}
  sha256: {default: "", help: What the checksum of a file must be.}
  copy_time: {type: duration, default: 4h, help: The deadline for one node.}
steps:
  - run:
      title: copy and verify
      beside_jobs: true
      deadline: $copy_time
      command: |
        sum() {
            if [ -d "$1" ]; then (cd "$1" && find -L . -type f -exec sha256sum {} + | sort); else cat "$1"; fi |
                sha256sum | cut -c1-64
        }
        renice -n 19 $$ >/dev/null
        [ -r $source ] || { echo "cannot read $source"; exit 1; }
        wanted=$(sum $source) name=$(basename $source)
        [ "${sha256:-$wanted}" = "$wanted" ] || { echo "$source has the checksum $wanted"; exit 1; }
        if [ -e "$into/$name" ]; then
            [ "$(sum "$into/$name")" != "$wanted" ] || { echo "$into/$name is there already"; exit 0; }
            [ ! -d "$into/$name" ] || { echo "$into/$name differs; a job may use it, so move it away yourself"; exit 1; }
        fi

        umask 022
        mkdir -p $into
        need=$(du -skL $source | cut -f1) free=$(df -Pk $into | awk 'NR == 2 { print $4 }')
        [ "$need" -lt "$free" ] || { echo "$into has $free KiB free, and it takes $need"; exit 1; }
        # A job sees the whole copy or none.
        draft=$(mktemp -d "$into/.prewarm.XXXXXX")
        trap 'rm -rf "$draft"' EXIT
        trap 'exit 1' TERM
        cp -RLp $source "$draft/copy"
        [ "$(sum "$draft/copy")" = "$wanted" ] || { echo "the copy has another checksum"; exit 1; }
        mv -T "$draft/copy" "$into/$name"
        echo "$into/$name has the checksum $wanted"
